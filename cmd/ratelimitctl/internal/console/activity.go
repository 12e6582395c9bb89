package console

import (
	"context"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/plugin/activity"
)

func (a *api) registerActivity(routes huma.API) {
	route(routes, huma.Operation{
		OperationID: "nodes", Method: http.MethodGet, Path: "/v1/nodes",
		Summary: "Each node's state, and the traffic of all",
	}, a.nodes)
	route(routes, huma.Operation{
		OperationID: "top", Method: http.MethodGet, Path: "/v1/top",
		Summary: "The heaviest clients of the last minute, on all nodes",
	}, a.top)
	route(routes, huma.Operation{
		OperationID: "events", Method: http.MethodGet, Path: "/v1/events",
		Summary: "Thresholds, bans and operators' changes, the latest first",
	}, a.events)
}

type nodeList struct {
	Nodes    []activity.NodeStatus `json:"nodes"`
	Traffic  []activity.Point      `json:"traffic" doc:"The requests of each 3 seconds, for up to 10 minutes."`
	Problems []string              `json:"problems" doc:"What else is wrong, such as that Kong cannot be asked."`
	MayWrite bool                  `json:"may_write" doc:"The caller's token may change things."`
}

func (a *api) nodes(ctx context.Context, _ *struct{}) (*nodeList, error) {
	overview, err := a.deployment.Overview(ctx)
	if err != nil {
		return nil, err
	}
	list := &nodeList{
		Nodes:    overview.Nodes(),
		Traffic:  overview.Traffic(),
		Problems: []string{},
		MayWrite: callerOf(ctx).mayWrite,
	}
	if err := a.deployment.ConfigProblem(ctx); err != nil {
		list.Problems = append(list.Problems, err.Error())
	}
	return list, nil
}

type topInput struct {
	Namespace string         `query:"namespace" maxLength:"256" doc:"Only the clients of this namespace."`
	By        activity.Order `query:"by" enum:"rate,refusals,fullness" default:"rate"`
	Count     int            `query:"count" minimum:"1" maximum:"50" default:"10"`
}

type topList struct {
	Clients []quota.Leader `json:"clients"`
}

func (a *api) top(ctx context.Context, in *topInput) (*topList, error) {
	ranks, err := a.deployment.Leaders(ctx, quota.Query{Namespace: in.Namespace}, in.By, in.Count)
	return &topList{Clients: ranks}, err
}

type eventList struct {
	Events []activity.Event `json:"events"`
	Next   string           `json:"next,omitempty"`
}

func (a *api) events(ctx context.Context, in *PageInput) (*eventList, error) {
	before, err := activity.ParsePosition(in.Cursor)
	if err != nil && in.Cursor != "" {
		return nil, &quota.InputError{Field: "cursor", Problem: "the cursor is not one that a page of this list gave"}
	}
	entries, err := a.latestEntries(ctx, before, in.Size+1)
	if err != nil {
		return nil, err
	}

	list := &eventList{Events: []activity.Event{}}
	listed := map[string]bool{}
	for i, entry := range entries {
		// Entries of two streams may share a position, and a cursor cannot point between those.
		if i >= in.Size && entry.Position != entries[i-1].Position {
			list.Next = entries[i-1].Position.String()
			break
		}
		if !listed[entry.ID] {
			listed[entry.ID] = true
			list.Events = append(list.Events, entry.Event)
		}
	}
	return list, a.deployment.Complete(ctx, list.Events)
}

// latestEntries returns up to count entries of each stream of each Redis, the latest first.
func (a *api) latestEntries(ctx context.Context, before activity.Position, count int) ([]activity.Entry, error) {
	connections, err := a.deployment.Connections(ctx)
	if err != nil {
		return nil, err
	}
	var all []activity.Entry
	for _, c := range connections {
		for _, stream := range activity.Streams {
			entries, err := c.Board.Latest(ctx, stream, before, count)
			if err != nil {
				return nil, &quota.UnavailableError{Service: "Redis", Address: c.String(), Err: err}
			}
			all = append(all, entries...)
		}
	}
	slices.SortFunc(all, func(a, b activity.Entry) int { return b.Position.Compare(a.Position) })
	return all, nil
}
