package console

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
)

const aboutRemoval = "In the reply, limits has the changed counters as they were before the call. refused says " +
	"whether the client is refused after it, and notes says why."

func (a *api) registerClients(routes huma.API) {
	const client = "/v1/clients/{client}"
	route(routes, huma.Operation{
		OperationID: "inspect", Method: http.MethodGet, Path: client,
		Summary: "A client's limits, with their history, its grants and its recent refusals",
	}, a.inspect)
	route(routes, huma.Operation{
		OperationID: "grant", Method: http.MethodPost, Path: client + "/grants",
		Summary: "Give a client more in its longest window",
	}, a.grant)
	route(routes, huma.Operation{
		OperationID: "reset", Method: http.MethodPost, Path: client + "/reset",
		Summary:     "Clear a client's counts in the present period, and report them as they were",
		Description: aboutRemoval + " With dry_run nothing changes, and both describe the present.",
	}, a.reset)
	route(routes, huma.Operation{
		OperationID: "ban", Method: http.MethodPut, Path: client + "/ban",
		Summary: "Refuse a client on every node for a time",
	}, a.ban)
	route(routes, huma.Operation{
		OperationID: "unban", Method: http.MethodDelete, Path: client + "/ban",
		Summary:     "Lift a client's bans, and report them as they were",
		Description: aboutRemoval + " The counts stay, so a client that is at its limit needs a reset too.",
	}, a.unban)
}

// mainLimit stands for the main limit where a rule is named. No rule's name has brackets.
const mainLimit = "(main)"

// A Filter narrows a call to some limits.
type Filter struct {
	Namespace string `query:"namespace" maxLength:"256" doc:"Only the limits of this namespace."`
	Rule      string `query:"rule" maxLength:"80" doc:"Only this rule, or with (main) only the main limit."`
}

func (f *Filter) query() quota.Query {
	q := quota.Query{Namespace: f.Namespace}
	if f.Rule != "" {
		q.Rules = []string{strings.TrimPrefix(f.Rule, mainLimit)}
	}
	return q
}

// A WindowFilter narrows a call to windows of one size.
type WindowFilter struct {
	Window string `query:"window" maxLength:"16" doc:"Only windows of this size: a name such as month, or seconds."`
}

func (f *WindowFilter) narrow(q quota.Query) (_ quota.Query, err error) {
	if f.Window != "" {
		q.Window, err = quota.ParseWindow(f.Window)
	}
	return q, err
}

// A ClientInput names a client.
type ClientInput struct {
	Client string `path:"client" maxLength:"1024" doc:"A consumer's username or id, or IDENTIFIER=IDENTITY."`
	Filter
}

func (in *ClientInput) query() quota.Query {
	q := in.Filter.query()
	q.Client = quota.ParseClient(in.Client)
	return q
}

// A WriteInput names a client, and who wants to change its counters.
type WriteInput struct {
	ClientInput
	From string `header:"From" maxLength:"128" doc:"Who asks, for the event. The caller's address is added."`
}

func (in *WriteInput) query(ctx context.Context) quota.Query {
	q := in.ClientInput.query()
	q.Actor = strings.TrimSpace(in.From + " (API, " + callerOf(ctx).address + ")")
	return q
}

func (a *api) inspect(ctx context.Context, in *ClientInput) (*quota.Report, error) {
	return a.deployment.Inspect(ctx, in.query())
}

type grantInput struct {
	WriteInput
	WindowFilter
	ID   string `header:"Idempotency-Key" required:"true" maxLength:"128" doc:"The grant's id, which grants once."`
	Body grantRequest
}

type grantRequest struct {
	Amount int64 `json:"amount" minimum:"1" maximum:"1000000000000" doc:"Money is in millionths."`
	Keep   bool  `json:"keep,omitempty" doc:"The grant never expires, and is spent after each period's own quota."`
}

func (a *api) grant(ctx context.Context, in *grantInput) (*quota.Granted, error) {
	q, err := in.narrow(in.query(ctx))
	if err != nil {
		return nil, err
	}
	return a.deployment.Grant(ctx, q, quota.Grant{Amount: in.Body.Amount, ID: in.ID, Keep: in.Body.Keep})
}

type resetInput struct {
	WriteInput
	DryRun bool `query:"dry_run" doc:"Only report what would be cleared."`
}

func (a *api) reset(ctx context.Context, in *resetInput) (*quota.Report, error) {
	return a.deployment.Reset(ctx, in.query(ctx), in.DryRun)
}

type banInput struct {
	WriteInput
	Body banRequest
}

type banRequest struct {
	Seconds int64 `json:"seconds" minimum:"1" maximum:"31536000" doc:"How long the ban lasts, from now."`
}

func (a *api) ban(ctx context.Context, in *banInput) (*quota.Report, error) {
	return a.deployment.Ban(ctx, in.query(ctx), time.Duration(in.Body.Seconds)*time.Second)
}

func (a *api) unban(ctx context.Context, in *WriteInput) (*quota.Report, error) {
	return a.deployment.Unban(ctx, in.query(ctx))
}
