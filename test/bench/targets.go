package main

import "fmt"

// A target compares two contestants in the scenario hot.
type target struct {
	ours, peer string
	latency    bool    // it is about p99, and bound is the most; otherwise throughput, and the least
	bound      float64 // 0 if the ratio is only reported
}

var targets = []target{
	{ours: "sync", peer: "bundled-sync", bound: 1.2},
	{ours: "sync", peer: "bundled-sync", latency: true, bound: 0.7},
	{ours: "sync3", peer: "bundled-sync3", bound: 1.4},
	{ours: "local", peer: "bundled-local", bound: 1.2},
	{ours: "local", peer: "floor", bound: 0.95},
	{ours: "batched", peer: "floor", bound: 0.95},
	{ours: "batched", peer: "bundled-batched"},
}

// judge returns the target's row in the table of ratios.
func (t target) judge(ours, peer result) []string {
	name, s, goal := "req/s", ratio(ours, peer, sample.throughput), "at least"
	met := s.median >= t.bound
	if t.latency {
		name, s, goal = "p99", ratio(ours, peer, sample.p99), "at most"
		met = s.median <= t.bound
	}
	goal, verdict := fmt.Sprintf("%s %v", goal, t.bound), "**fail**"
	switch {
	case t.bound == 0:
		goal, verdict = "none", ""
	case met:
		verdict = "pass"
	}
	return []string{ours.contestant.title, peer.contestant.title, name, s.format(3), goal, verdict}
}
