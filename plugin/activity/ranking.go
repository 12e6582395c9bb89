package activity

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// rankingSize is the most clients that a ranking holds. A client that sends more than one request in half as
// many is certain to be among them.
const rankingSize = 1024

// A ranking finds the heaviest of any number of clients in bounded memory, by lossy counting. When it is
// full, it drops its lighter half. A client that enters later may have been dropped before, so it starts with
// the weight of the heaviest that was. Its Count has only what was really seen.
type ranking struct {
	entries map[Client]*entry
	floor   float64
}

type entry struct {
	Rank
	weight  float64
	refusal *Refusal // the first, in the ranking by refusals
}

// count adds one request of a client.
func (r *ranking) count(client Client, name string) *entry {
	e := r.enter(client, name)
	e.Count++
	e.weight++
	return e
}

// measure notes how full a client's window is.
func (r *ranking) measure(rank Rank) {
	score := rank.score()
	if score <= r.floor {
		return
	}
	e := r.enter(rank.Client, rank.Name)
	if score > e.weight {
		e.weight = score
		e.Count = rank.Count
		e.Rule = rank.Rule // it is the config's, and no part of a request
		e.Window = rank.Window
		e.Limit = rank.Limit
	}
}

func (r *ranking) enter(client Client, name string) *entry {
	if e := r.entries[client]; e != nil {
		return e
	}
	if r.entries == nil {
		r.entries = map[Client]*entry{}
	}
	e := &entry{Rank: Rank{Client: client.clone(), Name: strings.Clone(name)}, weight: r.floor}
	if len(r.entries) >= rankingSize {
		r.dropLighterHalf()
	}
	r.entries[e.Client] = e
	return e
}

func (r *ranking) dropLighterHalf() {
	weights := make([]float64, 0, len(r.entries))
	for _, e := range r.entries {
		weights = append(weights, e.weight)
	}
	slices.Sort(weights)
	r.floor = max(r.floor, weights[len(weights)/2])
	maps.DeleteFunc(r.entries, func(_ Client, e *entry) bool { return e.weight <= r.floor })
}

// top returns the entries with the highest scores, highest first.
func (r *ranking) top() []*entry {
	entries := slices.SortedFunc(maps.Values(r.entries), func(a, b *entry) int { return byScore(a.Rank, b.Rank) })
	return entries[:min(len(entries), MaxTop)]
}

func (r *ranking) ranks() (ranks []Rank) {
	for _, e := range r.top() {
		ranks = append(ranks, e.Rank)
	}
	return ranks
}

func byScore(a, b Rank) int {
	return cmp.Or(
		cmp.Compare(b.score(), a.score()),
		strings.Compare(a.Identity, b.Identity),
		strings.Compare(a.Namespace, b.Namespace),
	)
}

// merge makes one ranking of several. Requests and refusals add up. Of a client's fullness, which all nodes
// share, the first list that has it counts, so the lists come latest first.
func merge(lists [][]Rank) []Rank {
	merged := []Rank{}
	places := map[Client]int{}
	for _, rank := range slices.Concat(lists...) {
		place, known := places[rank.Client]
		switch {
		case !known:
			places[rank.Client] = len(merged)
			merged = append(merged, rank)
		case rank.Window == 0:
			merged[place].Count += rank.Count
		}
	}
	slices.SortFunc(merged, byScore)
	return merged[:min(len(merged), MaxTop)]
}
