// Demo shows the limits of kong/kong.yml at work or, with -live, the console. It runs the kong on PATH with
// the bridge if there is one, and otherwise the stand-in. Nothing outlives it, even after Ctrl-C.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rate-limiting-go/test/harness"
)

// A scene is one client's requests to one route.
type scene struct {
	title      string
	path, key  string
	sent, pass int
	detailed   bool // show the first and the last response in full
}

var scenes = []scene{
	{
		title:    "alice may call /orders 5 times a minute",
		path:     "/orders",
		key:      "alice-key",
		sent:     7,
		pass:     5,
		detailed: true,
	},
	{title: "bob is tagged group:premium, and gets 50", path: "/orders", key: "bob-key", sent: 7, pass: 7},
	{title: "/exports has its own limit of 2", path: "/exports", key: "alice-key", sent: 3, pass: 2},
}

var frontEnds = map[harness.FrontEnd]string{harness.Bridge: "the Lua bridge", harness.PDK: "go-pdk's protocol"}

func main() {
	log.SetFlags(0)
	live := flag.Bool("live", false, "stay up with sample traffic and the console; needs redis-server")
	flag.Parse()
	run := playScenes
	if *live {
		run = stay
	}
	if err := run(chooseGateway()); err != nil {
		log.Fatal("demo: ", err)
	}
}

func chooseGateway() harness.Gateway {
	path, err := exec.LookPath("kong")
	if err != nil {
		fmt.Println("Building the plugin and starting a stand-in for Kong, as there is no kong on PATH.")
		return harness.StandIn
	}
	fmt.Printf("Building the plugin and starting real Kong (%s).\n", path)
	return harness.Kong
}

func playScenes(gateway harness.Gateway) (err error) {
	root, err := harness.Root()
	if err != nil {
		return err
	}
	config, err := os.ReadFile(filepath.Join(root, "kong", "kong.yml"))
	if err != nil {
		return err
	}
	stack, err := harness.Start(harness.Options{Gateway: gateway, Config: string(config), Backpressure: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()
	node := stack.Nodes[0]
	fmt.Printf("%s serves kong/kong.yml. It reaches the plugin through %s, and counts in memory.\n",
		node.URL, frontEnds[node.FrontEnd])

	harness.AvoidEdge(time.Minute, 3*time.Second)
	for _, s := range scenes {
		if err := s.play(node); err != nil {
			return err
		}
	}
	fmt.Println("\nTo watch two nodes under traffic in the console: make demo LIVE=1")
	return nil
}

func (s scene) play(node *harness.Node) error {
	fmt.Printf("\n%s\n", s.title)
	for i := range s.sent {
		r := node.Get(s.path, "apikey: "+s.key)
		want := http.StatusOK
		if i >= s.pass {
			want = http.StatusTooManyRequests
		}
		if r.Status != want {
			return fmt.Errorf("expected %d, got %v\n%s%s", want, r, node.Log(), node.Limiter.Log())
		}
		fmt.Printf("  GET %s  %d  ", s.path, r.Status)
		if r.Status == http.StatusOK {
			fmt.Printf("%d of %d left\n", r.Int("RateLimit-Remaining"), r.Int("RateLimit-Limit"))
		} else {
			fmt.Printf("retry in %d s\n", r.Int("Retry-After"))
		}
		if s.detailed && (i == 0 || i == s.sent-1) {
			showDetail(r)
		}
	}
	return nil
}

func showDetail(r harness.Response) {
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		// net/http has changed the case that the plugin sent.
		if sent := strings.Replace(name, "Ratelimit", "RateLimit", 1); sent != name || name == "Retry-After" {
			fmt.Printf("      %s: %s\n", sent, r.Header.Get(name))
		}
	}
	if r.Status != http.StatusOK {
		fmt.Printf("      %s\n", strings.ReplaceAll(strings.TrimSpace(r.Body), "\n", "\n      "))
	}
}
