package spec

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

// inParallel is t.Parallel, except on Compose, where all specs load their configs into one stack.
func inParallel(t *testing.T) {
	if harness.Selected() != harness.Compose {
		t.Parallel()
	}
}

func get(path string, headers ...string) harness.Request {
	return harness.Request{Path: path, Headers: headers}
}

func post(path string, headers ...string) harness.Request {
	return harness.Request{Method: "POST", Path: path, Headers: headers}
}

func expectStatuses(t *testing.T, got, want harness.Tally) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("statuses %v, want %v", got, want)
	}
}

// expectQuota sends r from several clients at once, and checks that exactly left of them pass.
func expectQuota(t *testing.T, gw *gatewaytest.Gateway, left int, r harness.Request) {
	t.Helper()
	expectStatuses(t, gw.Flood(left+10, 8, r), harness.Tally{200: left, 429: 10})
}

// together sends r count times at once, over the nodes in turn. wait returns the responses.
func together(nodes []*harness.Node, count int, r harness.Request) (wait func() []harness.Response) {
	var wg sync.WaitGroup
	responses := make([]harness.Response, count)
	for i := range responses {
		wg.Go(func() { responses[i] = nodes[i%len(nodes)].Do(r) })
	}
	return func() []harness.Response {
		wg.Wait()
		return responses
	}
}

func statusesOf(responses []harness.Response) harness.Tally {
	tally := harness.Tally{}
	for _, r := range responses {
		tally[r.Status]++
	}
	return tally
}

func answeredAt(r harness.Response) time.Time { return r.Sent.Add(r.Took) }

// expectPaced checks that all requests passed, and that none was answered before its turn.
func expectPaced(t *testing.T, start time.Time, interval time.Duration, responses []harness.Response) {
	t.Helper()
	const rounding = 5 * time.Millisecond
	expectStatuses(t, statusesOf(responses), harness.Tally{200: len(responses)})
	slices.SortFunc(responses, func(a, b harness.Response) int { return answeredAt(a).Compare(answeredAt(b)) })
	for i, r := range responses {
		if after, turn := answeredAt(r).Sub(start), time.Duration(i)*interval; after < turn-rounding {
			t.Errorf("request %d was answered after %v, before its turn at %v", i, after, turn)
		}
	}
}
