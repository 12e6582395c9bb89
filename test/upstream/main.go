// Upstream is the backend of the compose stack. It answers every request with a description of it.
package main

import (
	"flag"
	"log"
	"net/http"

	"rate-limiting-go/test/harness"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to listen on")
	flag.Parse()
	log.Fatal(http.ListenAndServe(*listen, http.HandlerFunc(harness.ServeEcho)))
}
