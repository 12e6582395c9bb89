// Package overload puts backpressure-go on real Kong in front of an upstream that is overloaded or
// failing. Its tests take minutes, and run only with GATEWAY=kong.
package overload
