package sample

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"rate-limiting-go/test/harness"
)

// Customers are the sample company's, the busiest first.
var Customers = []Customer{
	{Name: "price-scraper", Used: []int64{1500, 2000, 2000}},
	{Name: "acme-shop", Pro: true, Used: []int64{79_700, 112_400, 98_100, 104_900, 81_300, 66_000, 52_700, 31_900}},
	{Name: "mobile-app", Pro: true, Used: []int64{41_200, 88_600, 71_900, 64_300}},
	{Name: "partner-feed", Pro: true, Used: []int64{18_400, 36_100, 35_800, 37_200}},
	{Name: "back-office", Pro: true, Used: []int64{6900, 12_300, 9800}},
	{Name: "status-page", Used: []int64{1570, 1840, 1710}},
	{Name: "trial-4821", Used: []int64{310, 95}},
}

// Send keeps the nodes busy until ctx ends, at about 50 requests a second. Each customer sends half as much as
// the one before it, in waves, and now and then somebody guesses passwords.
func Send(ctx context.Context, nodes []*harness.Node, customers []Customer) {
	var wg sync.WaitGroup
	anyNode := func() *harness.Node { return nodes[rand.IntN(len(nodes))] }
	for i, c := range customers {
		wg.Go(func() {
			repeat(ctx, 24/math.Exp2(float64(i)), func() { anyNode().Get("/v1/orders", c.APIKey()) })
		})
	}
	guesses := 0
	repeat(ctx, 2, func() {
		anyNode().Get("/login", fmt.Sprint("X-Forwarded-For: 203.0.113.", 7+guesses/60%200))
		guesses++
	})
	wg.Wait()
}

// repeat calls send about so many times a second, more in the first half of each minute and a half.
func repeat(ctx context.Context, rate float64, send func()) {
	const wave = 90 * time.Second
	start := time.Now()
	for {
		swell := 1 + 0.4*math.Sin(2*math.Pi*float64(time.Since(start))/float64(wave))
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(float64(time.Second) * (0.5 + rand.Float64()) / (rate * swell))):
			send()
		}
	}
}
