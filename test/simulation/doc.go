// Package simulation runs fleets of real nodes against the real Redis scripts, on simulated time and
// a simulated network that delays, loses and repeats messages. Every run is seeded.
package simulation
