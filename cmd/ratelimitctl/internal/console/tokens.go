package console

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Tokens are the bearer tokens that the API takes. An empty one matches nothing.
//
// The pages send theirs in a header, as any client does. There is no cookie, so a request that another site
// has a browser make carries no token.
type Tokens struct {
	Write string
	Read  string // it changes nothing
}

// A caller is who has sent a request.
type caller struct {
	address  string
	mayWrite bool
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

// guard lets only requests with a token through.
func (t Tokens) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			token = ""
		}
		address, _, _ := net.SplitHostPort(r.RemoteAddr) // the listener is TCP
		who := caller{address: address, mayWrite: matches(token, t.Write)}
		switch {
		case !who.mayWrite && !matches(token, t.Read):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, http.StatusUnauthorized, "send the API's token as 'Authorization: Bearer TOKEN'")
		case !who.mayWrite && r.Method != http.MethodGet && r.Method != http.MethodHead:
			refuse(w, http.StatusForbidden, "this token may only read")
		default:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
		}
	})
}

// matches compares digests, so that the time it takes tells nothing of the token, not even its length.
func matches(sent, token string) bool {
	a, b := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && token != ""
}

func refuse(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // the client has left
}
