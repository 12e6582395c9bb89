// Command backpressure-go is the plugin server that protects a slow or failing upstream. Run it with
// -help for its flags.
package main

import (
	"rate-limiting-go/plugin/backpressure"
	"rate-limiting-go/plugin/server"
)

func main() { server.Main(backpressure.Plugin()) }
