package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const fillConnections = 64

func (s scenario) needsFilling() bool { return s.keys > 1 }

// fill charges each of the scenario's keys once in every store, so that tables are at their full
// size when the first round starts.
func (r *rig) fill() error {
	if !r.scenario.needsFilling() {
		return nil
	}
	log.Printf("Charging %s keys in each store", number(float64(r.scenario.keys), 0))
	var all errgroup.Group
	for _, c := range r.contestants {
		sharesKeys := c.mode == synchronous && slices.Contains(r.contestants, c.limiter.in(batched))
		cannotHoldThem := c == bundled.in(local) // its shared dictionary has 12 MB
		if c.limiter == none || sharesKeys || cannotHoldThem {
			continue
		}
		for first := 1; first <= fillConnections; first++ {
			all.Go(func() error { return r.explain(c, r.chargeKeys(c, first)) })
		}
	}
	return all.Wait()
}

// chargeKeys sends one connection's share of the keys, without waiting for each response.
func (r *rig) chargeKeys(c contestant, first int) error {
	var requests bytes.Buffer
	count := 0
	for key := first; key <= r.scenario.keys; key += fillConnections {
		headers := strings.Join(r.scenario.request(c, fmt.Sprint(key)).Headers, "\r\n")
		fmt.Fprintf(&requests, "GET %s HTTP/1.1\r\nHost: kong\r\n%s\r\n\r\n", fillPath, headers)
		count++
	}
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.node(c).URL, "http://"))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(5 * time.Minute)); err != nil {
		return err
	}
	go func() { _, _ = requests.WriteTo(conn) }() // if this fails, so does the reading below

	responses := bufio.NewReader(conn)
	for range count {
		resp, err := http.ReadResponse(responses, nil)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		if err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("a key's first request got status %d", resp.StatusCode)
		}
	}
	return nil
}
