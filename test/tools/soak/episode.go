package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	recovery = 3 * time.Second // of healthy traffic at the end of each episode
	downtime = 2 * time.Second // between two servers, which is longer than the bridge waits for one
)

// play runs an episode and audits it. It takes the balance so far, and returns the new one.
func (f *fleet) play(e episode, before balance) (balance, error) {
	ctx, stop := context.WithCancel(context.Background())
	var traffic sync.WaitGroup
	for _, n := range f.nodes {
		n.failures = nil
		traffic.Go(func() { n.offer(ctx, steadyRate, f.clients.regular) })
		traffic.Go(func() { n.offer(ctx, heavyRate, f.clients.heavy) })
		if e.flood {
			traffic.Go(func() { n.offer(ctx, floodRate, f.clients.stranger) })
		}
	}
	streams := f.openStreams()
	atRisk, err := f.disturb(e, streams.end)
	streams.wait()
	stop()
	traffic.Wait()
	if err != nil {
		return before, err
	}

	after, err := f.audit(before, atRisk)
	for i, n := range f.nodes {
		err = errors.Join(err, n.checkMemory(), n.checkResponses(e.action.endsTheServer() && e.node == i))
	}
	return after, err
}

// disturb causes the episode's faults, and returns how many hits a crash may have lost. It ends the
// streams between the fault of a node and the recovery of Redis.
func (f *fleet) disturb(e episode, endStreams func()) (atRisk int, err error) {
	defer endStreams()
	time.Sleep(time.Second) // so that the faults meet requests in flight and unsynced hits
	heal, err := f.trouble(e.redis)
	if err != nil {
		return 0, err
	}
	time.Sleep(e.length / 2)
	switch n := f.nodes[e.node]; e.action {
	case reload:
		err = n.Reload()
	case restart:
		err = n.restart()
	case crash:
		atRisk, err = n.crash()
	}
	time.Sleep(e.length / 4)
	endStreams()
	time.Sleep(e.length / 4)
	err = errors.Join(err, heal())
	time.Sleep(recovery)
	return atRisk, err
}

// checkResponses fails on any answer but 200 and 429. Over go-pdk's protocol, Kong itself answers 500
// while the server is away.
func (n *node) checkResponses(serverWasAway bool) error {
	for _, r := range n.failures {
		if r.Status != http.StatusInternalServerError || n.kind != byPDK || !serverWasAway {
			return fmt.Errorf("the %s node failed %d requests, one at %s with %v",
				n.kind, len(n.failures), r.Sent.Format(time.TimeOnly), r)
		}
	}
	return nil
}
