// Command rate-limiting-go is the plugin server of the rate limiter. Run it with -help for its flags.
package main

import (
	"rate-limiting-go/plugin/ratelimit"
	"rate-limiting-go/plugin/server"
)

func main() { server.Main(ratelimit.Plugin()) }
