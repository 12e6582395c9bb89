// Package console is what ratelimitctl serve runs: the HTTP API, the pages that use it, and the webhook.
// It holds no state. The work is done by package quota, which the commands call too.
package console

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/plugin/server"
)

const (
	// maxBody is the size of the longest request body.
	maxBody = 4096

	// callTime is how long Kong and Redis have for one call. An export takes as long as it needs.
	callTime = 10 * time.Second
)

const description = `Reads and changes what the clients of rate-limiting-go have used.

Times are in UTC. Where a limit has a currency, its amounts are millionths of that currency. An error is an
RFC 9457 problem, whose errors name the field at fault. 503 means that Kong or Redis could not be asked.`

// An api has a method for each endpoint.
type api struct {
	deployment *quota.Deployment
}

// NewHandler returns the API and the pages.
func NewHandler(deployment *quota.Deployment, tokens Tokens) (http.Handler, error) {
	endpoints := http.NewServeMux()
	document, err := (&api{deployment: deployment}).register(endpoints)
	if err != nil {
		return nil, err
	}
	pages, err := newPages()
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", pages)
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document) // the client has left
	})
	mux.Handle("/", tokens.guard(endpoints))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	}), nil
}

func init() { huma.DefaultArrayNullable = false }

// register adds the endpoints to mux, and returns their OpenAPI document.
func (a *api) register(mux *http.ServeMux) ([]byte, error) {
	routes := humago.New(mux, huma.Config{
		Formats:       huma.DefaultFormats,
		DefaultFormat: "application/json",
		OpenAPI: &huma.OpenAPI{
			OpenAPI:  "3.1.0",
			Info:     &huma.Info{Title: "rate-limiting-go", Version: server.Version, Description: description},
			Security: []map[string][]string{{"token": {}}},
			Components: &huma.Components{
				Schemas:         huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer),
				SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
			},
		},
	})
	a.registerClients(routes)
	a.registerUsage(routes)
	a.registerActivity(routes)
	return routes.OpenAPI().Downgrade() // more generators read 3.0 than 3.1
}

// A reply is an endpoint's JSON.
type reply[T any] struct{ Body *T }

// route adds an endpoint that answers with JSON.
func route[In, Out any](routes huma.API, op huma.Operation, call func(context.Context, *In) (*Out, error)) {
	op.MaxBodyBytes = maxBody
	op.RejectUnknownQueryParameters = true
	huma.Register(routes, op, func(ctx context.Context, in *In) (*reply[Out], error) {
		ctx, cancel := context.WithTimeout(ctx, callTime)
		defer cancel()
		out, err := call(ctx, in)
		if err != nil {
			return nil, problemOf(err)
		}
		return &reply[Out]{Body: out}, nil
	})
}

// locations say where in a request each of package quota's fields comes from. The others are in the query.
var locations = map[string]string{
	"client":   "path.client",
	"id":       "header.Idempotency-Key",
	"amount":   "body.amount",
	"keep":     "body.keep",
	"duration": "body.seconds",
}

// problemOf gives an error of package quota its status.
func problemOf(err error) error {
	about := func(status int, field string) error {
		location, known := locations[field]
		if !known {
			location = "query." + field
		}
		return huma.NewError(status, err.Error(), &huma.ErrorDetail{Location: location, Message: err.Error()})
	}
	if e, ok := errors.AsType[*quota.InputError](err); ok {
		return about(http.StatusUnprocessableEntity, e.Field)
	}
	if e, ok := errors.AsType[*quota.NotFoundError](err); ok {
		return about(http.StatusNotFound, e.Field)
	}
	if e, ok := errors.AsType[*quota.ConflictError](err); ok {
		return about(http.StatusConflict, e.Field)
	}
	return huma.Error503ServiceUnavailable(err.Error())
}
