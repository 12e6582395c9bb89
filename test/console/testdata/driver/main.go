// Driver calls each endpoint through client.go, which the test generates from the OpenAPI document. Its
// arguments are the console's URL and token. It expects alice to have used up her month.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// expect says that an operation has worked, or ends the program.
func expect(operation string, body []byte, right func() bool) {
	defer func() {
		if problem := recover(); problem != nil { // the answer had another status, or lacked an entry
			log.Fatalf("%s: %v: %s", operation, problem, body)
		}
	}()
	if !right() {
		log.Fatalf("%s: unexpected %s", operation, body)
	}
	fmt.Println("ok", operation)
}

func main() {
	ctx := context.Background()
	api := must(NewClientWithResponses(os.Args[1], WithRequestEditorFn(func(_ context.Context, r *http.Request) error {
		r.Header.Set("Authorization", "Bearer "+os.Args[2])
		return nil
	})))

	nodes := must(api.NodesWithResponse(ctx))
	expect("nodes", nodes.Body, func() bool { return nodes.JSON200.Nodes[0].State == "up" })

	top := must(api.TopWithResponse(ctx, &TopParams{By: new(TopParamsBy("refusals"))}))
	expect("top", top.Body, func() bool { return top.JSON200.Clients[0].Client == "alice" })

	client := must(api.InspectWithResponse(ctx, "alice", nil))
	expect("inspect", client.Body, func() bool {
		return client.JSON200.Refused && (*client.JSON200.Limits[0].Windows[0].History)[0].Used == 1234
	})

	once := &GrantParams{IdempotencyKey: "order-7"}
	grant := must(api.GrantWithResponse(ctx, "alice", once, GrantRequest{Amount: 50}))
	expect("grant", grant.Body, func() bool { return grant.JSON200.Limit.Windows[0].Remaining == 50 })

	ban := must(api.BanWithResponse(ctx, "alice", nil, BanRequest{Seconds: 600}))
	expect("ban", ban.Body, func() bool { return ban.JSON200.Limits[0].BannedUntil != nil })

	bans := must(api.BansWithResponse(ctx, nil))
	expect("bans", bans.Body, func() bool { return bans.JSON200.Bans[0].Client == "alice" })

	unban := must(api.UnbanWithResponse(ctx, "alice", nil))
	expect("unban", unban.Body, func() bool { return len(unban.JSON200.Limits) > 0 })

	reset := must(api.ResetWithResponse(ctx, "alice", nil))
	expect("reset", reset.Body, func() bool { return reset.JSON200.Limits[0].Windows[0].Used == 2000 })

	usage := must(api.UsageWithResponse(ctx, &UsageParams{Period: new("previous"), Window: new("month")}))
	expect("usage", usage.Body, func() bool { return usage.JSON200.Usage[0].Used == 1234 })

	asCSV := &UsageParams{Period: new("previous"), Format: new(UsageParamsFormat("csv"))}
	export := must(api.UsageWithResponse(ctx, asCSV))
	expect("usage", export.Body, func() bool { return strings.Contains(string(export.Body), ",2000,1234,0") })

	events := must(api.EventsWithResponse(ctx, nil))
	expect("events", events.Body, func() bool { return events.JSON200.Events[0].Type == "counters.reset" })
}
