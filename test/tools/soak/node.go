package main

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"rate-limiting-go/test/harness"
)

// memoryBound is the most resident memory, in bytes, that the docs allow a server with up to the default -max-keys.
const memoryBound = 400e6

// A kind is how a node is set up.
type kind string

const (
	launched kind = "launching" // the bridge runs the server
	byBridge kind = "bridge"    // the bridge reaches a server that runs beside Kong
	byPDK    kind = "go-pdk"
)

var kinds = []kind{launched, byBridge, byPDK}

// A node is a Kong, with a record of what it and its successive servers have done.
type node struct {
	*harness.Node
	kind kind

	sending sync.RWMutex // each request holds it for reading, so locking it pauses the traffic

	mu       sync.Mutex
	answered harness.Tally
	failures []harness.Response // in this episode

	ended      harness.Metrics // the last scrape of each server that has ended
	peakMemory float64
}

// restart ends the server in good order, under traffic, and starts another.
func (n *node) restart() error {
	if _, err := n.lastScrape(); err != nil {
		return err
	}
	old := n.Limiter.PID()
	if err := n.Limiter.Stop(); err != nil {
		return err
	}
	return n.bringBack(old)
}

// bringBack starts the successor of the server old, or waits until the bridge has.
func (n *node) bringBack(old int) error {
	if n.kind == launched {
		return n.Limiter.AwaitSuccessor(old)
	}
	time.Sleep(downtime)
	return n.Limiter.Start()
}

// crash kills the server and starts another. It returns the hits that had not reached Redis, which no
// design could keep. The traffic pauses from the last scrape to the kill, so that this figure is exact.
func (n *node) crash() (unsynced int, err error) {
	n.sending.Lock()
	last, err := n.lastScrape()
	old := n.Limiter.PID()
	n.Limiter.Kill()
	n.sending.Unlock()
	return int(last.Sum("rate_limiting_unsynced_hits")), errors.Join(err, n.bringBack(old))
}

// lastScrape keeps the metrics and checks the memory of a server that is about to end.
func (n *node) lastScrape() (harness.Metrics, error) {
	last, err := n.Limiter.Metrics()
	n.ended += last
	return last, errors.Join(err, n.checkMemory())
}

// checkMemory compares the most that the server has ever used with its bound.
func (n *node) checkMemory() error {
	process, err := procfs.NewProc(n.Limiter.PID())
	if err != nil {
		return fmt.Errorf("the %s node's server is not running: %w", n.kind, err)
	}
	status, err := process.NewStatus()
	if err != nil {
		return err
	}
	n.peakMemory = max(n.peakMemory, float64(status.VmHWM))
	if n.peakMemory > memoryBound {
		return fmt.Errorf("the %s node's server used %.0f MB, and may use %.0f MB",
			n.kind, n.peakMemory/1e6, memoryBound/1e6)
	}
	return nil
}
