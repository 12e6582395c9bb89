package console

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"rate-limiting-go/test/sample"
)

func TestAnOperatorFindsTheNoisiestClientAndActs(t *testing.T) {
	b := startBrowser(t)
	noisiest := sample.Customer{Name: "price-scraper", Used: []int64{sample.FreeLimit - 5, 2000, 1480, 310}}
	customers := append([]sample.Customer{noisiest}, sample.Customers[1:]...)
	s := startSite(t, customers...)
	s.serve(nil)
	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	traffic.Go(func() { sample.Send(ctx, s.Nodes, customers) })
	defer traffic.Wait()
	defer stop()
	status := func() int { return s.Get("/v1/orders", noisiest.APIKey()).Status }

	run(b, chromedp.Navigate(s.console.Link))
	b.await("#health", "2 of 2 nodes are up")
	b.await("#top tbody tr", "price-scraper")
	b.await("#bans", "203.0.113.7")
	b.await("#traffic .plot", "/s")
	if b.holds("location.href.includes('token')") {
		t.Error("the token stays in the address bar")
	}
	b.look("now")

	b.press("#top tbody a", "\r")
	b.await(".title", "Being refused")
	b.await("#refusals", "It had used 2,000 of 2,000 per month.")
	b.await(".periods", "2,000")
	b.look("client-refused")

	b.press("#grant", "\r")
	b.save("grant")
	b.press("dialog input", "50000\r")
	b.await("#limits", "50,000 of it granted")
	if got := status(); got != http.StatusOK {
		t.Errorf("after the grant it gets %d", got)
	}

	b.press("#ban", "\r")
	b.press("dialog .danger", "\r")
	b.await(".title", "Banned")
	if got := status(); got != http.StatusTooManyRequests {
		t.Errorf("during the ban it gets %d", got)
	}
	b.look("client-banned")
	b.press("#unban", "\r")
	b.press("dialog .primary", "\r")
	b.await(".title", "Within the limits checked")
	if got := status(); got != http.StatusOK {
		t.Errorf("after the ban it gets %d", got)
	}

	year, month, _ := time.Now().UTC().Date()
	lastMonth := time.Date(year, month-1, 1, 0, 0, 0, 0, time.UTC)
	b.press("nav [data-page=usage]", "\r")
	b.await("#usage", "acme-shop")
	b.look("usage")
	b.press("select[name=period]", lastMonth.Format("January")[:3])
	b.await("#usage", "112,400")
	b.look("usage-last-month")
	b.press("#export", "\r")
	var csv []byte
	s.Eventually("the export is saved", func() bool {
		csv, _ = os.ReadFile(filepath.Join(b.downloads, "usage-"+lastMonth.Format("2006-01")+".csv"))
		return len(csv) > 0
	})
	if text := string(csv); strings.Count(text, "\n") != 1+len(customers) || !strings.Contains(text, ",112400,12400,") {
		t.Errorf("the export is\n%s", text)
	}

	b.press("nav [data-page=now]", "\r")
	b.await("#events", "granted 50,000")
	s.Nodes[1].Kill()
	if took := b.await("#nodes .badge.bad", "Silent"); took > 15*time.Second {
		t.Errorf("the node turned red after %v", took)
	}
	b.await("#health", "1 of 2 nodes is down")
	b.look("now-node-down")
}

func TestEmptyPagesSayWhyAndNamesStayText(t *testing.T) {
	b := startBrowser(t)
	mallory := sample.Customer{Name: `=1+1 <img src=x onerror="document.title='run'"> 50% a/b#c?d`}
	s := startSite(t, mallory, sample.Customer{Name: "alice"})
	s.serve(nil)

	run(b, chromedp.Navigate(s.console.URL))
	b.look("sign-in")
	b.press("#sign-in input", "wrong\r")
	b.await("#sign-in", "does not take that token")
	b.press("#sign-in input", s.console.Token+"\r")
	b.await("#top", "No request came in the last minute.")
	b.await("#bans", "Nobody is banned.")
	b.look("now-empty")
	b.press("nav [data-page=usage]", "\r")
	b.await("#usage", "Redis has nothing")
	b.look("usage-empty")
	b.press("#find input", "alice\r")
	b.await("#limits", "none of its limits")
	b.await("#limits", "0 of 2,000")
	b.look("client-empty")

	s.Get("/v1/orders", mallory.APIKey()).Expect(200)
	for _, page := range []string{"usage", "now"} {
		b.press("nav [data-page="+page+"]", "\r")
		b.await("main tbody", mallory.Name)
	}
	b.press("#top tbody a", "\r")
	b.await("main h1", mallory.Name)
	b.press("#reset", "\r")
	b.await("dialog", mallory.Name)
	if b.holds("document.querySelector('img') || document.title === 'run'") {
		t.Error("a name has become markup")
	}
	if export := s.call("GET /v1/usage", "", "Accept: text/csv").body; !strings.Contains(export, "\n\"'=1+1 <img") {
		t.Errorf("a name is a formula in the export:\n%s", export)
	}

	b.press("dialog button", "\r") // Cancel
	b.press("nav [data-page=now]", "\r")
	s.Redis.Close()
	for _, part := range []string{"#health", "#top", "#bans", "#events", "#nodes"} {
		b.await(part+" .notice.bad", "Redis")
	}
	b.look("now-without-redis")
}
