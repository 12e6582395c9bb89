package spec

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// answerGRPC answers a call to the method header-N or trailer-N with the gRPC status N, in that place.
func answerGRPC(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // or Go resets the stream when the request's end arrives after the answer
	w.Header().Set("Content-Type", "application/grpc")
	place, code, _ := strings.Cut(path.Base(r.URL.Path), "-")
	if place == "trailer" {
		w.Header().Set("Trailer", "Grpc-Status")
		fmt.Fprint(w, "\x00\x00\x00\x00\x00")
	}
	w.Header().Set("Grpc-Status", code)
}

// startGRPC starts real Kong with the given plugins before [answerGRPC]. expect calls a method, and checks the
// gRPC status that comes back.
func startGRPC(t *testing.T, opts harness.Options, plugins string) (
	gw *gatewaytest.Gateway, expect func(method, want string),
) {
	t.Helper()
	gatewaytest.NeedKong(t)
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(answerGRPC))
	upstream.Config.Protocols = &h2c
	upstream.Start()
	t.Cleanup(upstream.Close)
	opts.KongEnv = []string{"KONG_NGINX_PROXY_HTTP2=on"}
	opts.Config = `
services: [{url: "grpc://` + upstream.Listener.Addr().String() + `", routes: [{protocols: [grpc], paths: [/Login/]}]}]
plugins:` + plugins + "\n"
	gw = gatewaytest.Start(t, opts)

	client := http.Client{Transport: &http.Transport{Protocols: &h2c}}
	t.Cleanup(client.CloseIdleConnections)
	return gw, func(method, want string) {
		t.Helper()
		response, err := client.Post(gw.Nodes[0].URL+"/Login/"+method, "application/grpc", nil)
		gw.Must(err)
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		gw.Must(err)
		if got := response.Header.Get("Grpc-Status") + response.Trailer.Get("Grpc-Status"); got != want {
			t.Fatalf("%s has the status %s, want %s", method, got, want)
		}
	}
}
