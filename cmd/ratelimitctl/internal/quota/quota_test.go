package quota_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/quota"
	"rate-limiting-go/limiter"
	"rate-limiting-go/limiter/fleet"
	"rate-limiting-go/limiter/redisconn"
	"rate-limiting-go/limiter/redisstore"
	"rate-limiting-go/plugin/activity"
	"rate-limiting-go/test/redistest"
)

const shop = `
consumers: [{username: ada}, {username: bea}]
plugins:
  - name: rate-limiting-go
    config: {namespace: shop, counter_key: consumer.username, limit: [100], period: month}
`

// deploy returns a deployment of the shop, whose counters are in the first of some servers.
func deploy(t *testing.T, servers ...redisconn.Options) *quota.Deployment {
	t.Helper()
	noEnv := func(string) (string, bool) { return "", false }
	kong, err := gateway.Parse("kong.yml", strings.NewReader(shop), noEnv, "")
	must(t, err)
	d := quota.New(quota.Options{
		Gateway: func(context.Context) (*gateway.Gateway, error) { return kong, nil },
		Servers: func(*gateway.Gateway) (all []quota.Server, err error) {
			for _, opts := range servers {
				opts.ReadTimeout = time.Minute
				all = append(all, quota.Server{Options: opts})
			}
			all[0].Instances = kong.Instances
			return all, nil
		},
		KeyPrefix: redisstore.DefaultPrefix,
	})
	t.Cleanup(d.Close)
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRedis(t *testing.T) redisconn.Options {
	return redisconn.Options{Addr: redistest.New(t, redistest.Options{}).Addr()}
}

// charge counts one request of a consumer in one of the servers.
func charge(t *testing.T, d *quota.Deployment, connection int, username string) {
	t.Helper()
	connections, err := d.Connections(t.Context())
	must(t, err)
	month := limiter.Window{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: 100}
	call := &fleet.Call{
		Key:      limiter.Key{Namespace: "shop", Kind: "username", Value: username},
		Node:     "test",
		Seq:      1,
		Cost:     1,
		Counters: []fleet.Counter{{Window: month, Checked: true}},
	}
	_, err = redisstore.New(connections[connection].Client, redisstore.Options{}).Take(t.Context(), []*fleet.Call{call})
	must(t, err)
}

func TestPagesHoldEachRowOfEachRedis(t *testing.T) {
	cluster := redistest.Addrs(redistest.NewCluster(t, redistest.Options{}, false).Primaries)
	d := deploy(t, redisconn.Options{ClusterAddrs: cluster}, newRedis(t))
	var want, got []string
	for i := range 120 {
		want = append(want, fmt.Sprintf("user-%03d", i))
		charge(t, d, i%2, want[i])
	}
	pages := 0
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page, err := d.UsagePage(t.Context(), quota.Query{}, quota.Period{}, quota.Page{Cursor: cursor, Size: 10})
		must(t, err)
		for _, row := range page.Rows {
			got = append(got, row.Client)
		}
		cursor = page.Next
	}
	slices.Sort(got)
	if !slices.Equal(got, want) || pages < 6 {
		t.Errorf("%d pages hold %q", pages, got)
	}
}

func TestEachWriteIsOneEventThatSaysWhoAsked(t *testing.T) {
	d := deploy(t, newRedis(t))
	charge(t, d, 0, "ada")
	ctx, q := t.Context(), quota.Query{Client: quota.ParseClient("ada"), Actor: "olga"}
	for range 2 {
		_, err := d.Grant(ctx, q, quota.Grant{Amount: 5, ID: "order-1"})
		must(t, err)
	}
	for range 2 {
		_, err := d.Revoke(ctx, q, "order-1")
		must(t, err)
	}
	_, err := d.Ban(ctx, q, time.Hour)
	must(t, err)
	_, err = d.Unban(ctx, q)
	must(t, err)
	for _, dryRun := range []bool{true, false} {
		_, err = d.Reset(ctx, q, dryRun)
		must(t, err)
	}

	connections, err := d.Connections(ctx)
	must(t, err)
	var got []string
	for _, stream := range activity.Streams {
		entries, err := connections[0].Board.Latest(ctx, stream, activity.Position{}, 99)
		must(t, err)
		for _, e := range entries {
			got = append(got, fmt.Sprint(e.Type, " ", e.Name, " ", e.Actor, " ", e.Amount, e.Used, !e.Until.IsZero()))
		}
	}
	slices.Sort(got)
	want := []string{
		"ban.lifted ada olga 0 0 false", "ban.started ada olga 0 0 true", "counters.reset ada olga 0 1 false",
		"grant.added ada olga 5 0 false", "grant.revoked ada olga 5 0 false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the events are %q", got)
	}
}

// kindOf says which of the package's errors err is, and what it names.
func kindOf(err error) string {
	if e, ok := errors.AsType[*quota.InputError](err); ok {
		return "input " + e.Field
	}
	if e, ok := errors.AsType[*quota.NotFoundError](err); ok {
		return "not found " + e.Field
	}
	if e, ok := errors.AsType[*quota.ConflictError](err); ok {
		return "conflict " + e.Field
	}
	if e, ok := errors.AsType[*quota.UnavailableError](err); ok {
		return "unavailable " + e.Service
	}
	return fmt.Sprint(err)
}

func failure[Result any](_ Result, err error) string { return kindOf(err) }

func TestAnErrorNamesItsFieldOrWhatIsDown(t *testing.T) {
	ctx, d := t.Context(), deploy(t, newRedis(t))
	of := func(client string) quota.Query { return quota.Query{Client: quota.ParseClient(client)} }
	_, err := d.Grant(ctx, of("ada"), quota.Grant{Amount: 1, ID: "a"})
	must(t, err)
	stopped := redistest.New(t, redistest.Options{})
	stopped.Close()
	noKong := quota.New(quota.Options{
		Gateway: func(context.Context) (*gateway.Gateway, error) { return nil, errors.New("connection refused") },
	})

	for want, got := range map[string]string{
		"input client":        failure(d.Inspect(ctx, of("ip=nowhere"))),
		"input amount":        failure(d.Grant(ctx, of("ada"), quota.Grant{})),
		"input duration":      failure(d.Ban(ctx, of("ada"), 0)),
		"input cursor":        failure(d.Bans(ctx, quota.Query{}, quota.Page{Cursor: "0.nonsense"})),
		"input size":          failure(d.Bans(ctx, quota.Query{}, quota.Page{Size: 1001})),
		"not found client":    failure(d.Inspect(ctx, of("nobody"))),
		"not found id":        failure(d.Revoke(ctx, of("bea"), "a")),
		"not found namespace": failure(d.Inspect(ctx, quota.Query{Client: of("ada").Client, Namespace: "shopp"})),
		"conflict id":         failure(d.Grant(ctx, of("ada"), quota.Grant{Amount: 2, ID: "a"})),
		"unavailable Redis":   failure(deploy(t, redisconn.Options{Addr: stopped.Addr()}).Inspect(ctx, of("ada"))),
		"unavailable Kong":    failure(noKong.Inspect(ctx, of("ada"))),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAKongThatHangsOrFailsStallsNoPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan error, 1)
		d := quota.New(quota.Options{
			Gateway: func(ctx context.Context) (*gateway.Gateway, error) {
				select {
				case err := <-answers:
					return nil, err
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			},
			Servers:      func(*gateway.Gateway) ([]quota.Server, error) { return nil, nil },
			RedisIsNamed: true,
		})
		defer d.Close()
		expect := func(want string) {
			t.Helper()
			began := time.Now()
			_, err := d.Overview(t.Context())
			got := kindOf(d.ConfigProblem(t.Context()))
			if err != nil || got != want || time.Since(began) > 100*time.Millisecond {
				t.Errorf("after %v: %v, and the problem is %s, want %s", time.Since(began), err, got, want)
			}
		}

		answers <- errors.New("connection refused")
		expect("unavailable Kong")
		time.Sleep(6 * time.Second)
		answers <- nil
		expect("<nil>")
		time.Sleep(6 * time.Second)
		expect("<nil>") // it has only begun to hang
		time.Sleep(6 * time.Second)
		expect("unavailable Kong")
	})
}
