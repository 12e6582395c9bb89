package kongfile

import (
	"cmp"
	"iter"
)

// coordinates are the parts of a scope that a request must match. An empty one matches any request.
// Consumer groups are left out, as a consumer can be in several.
type coordinates [3]string

func (s Scope) coordinates() coordinates {
	return coordinates{cmp.Or(s.Resource, s.Route), cmp.Or(s.Service, s.RouteService), s.Consumer}
}

// Covers reports whether every request in inner is in s too, leaving consumer groups aside.
func (s Scope) Covers(inner Scope) bool {
	outer := coordinates{cmp.Or(s.Resource, s.Route), s.Service, s.Consumer}
	for i, value := range inner.coordinates() {
		if outer[i] != "" && outer[i] != value {
			return false
		}
	}
	return true
}

// An Index finds the instances that can see the same request as a given scope, in constant time.
// Two Kubernetes resources are taken not to, since only other resources could tell.
// The zero Index is empty.
type Index struct {
	plugins []*Plugin

	// buckets are by which coordinates a query has, and then by those coordinates of the instances.
	buckets [8]map[coordinates][]int
}

// Add indexes an instance.
func (x *Index) Add(p *Plugin) {
	x.plugins = append(x.plugins, p)
	for mask, buckets := range x.buckets {
		if buckets != nil {
			x.file(mask, len(x.plugins)-1)
		}
	}
}

func (x *Index) file(mask, i int) {
	key := x.plugins[i].Scope.coordinates().only(mask)
	x.buckets[mask][key] = append(x.buckets[mask][key], i)
}

// only keeps the coordinates whose bits are set in mask.
func (c coordinates) only(mask int) coordinates {
	for i := range c {
		if mask&(1<<i) == 0 {
			c[i] = ""
		}
	}
	return c
}

// bucketsOf yields the mask and the key of each of the at most eight buckets that overlap s.
func (x *Index) bucketsOf(s Scope) iter.Seq2[int, coordinates] {
	return func(yield func(int, coordinates) bool) {
		query, mask := s.coordinates(), 0
		for i, value := range query {
			if value != "" {
				mask |= 1 << i
			}
		}
		if x.buckets[mask] == nil {
			x.buckets[mask] = map[coordinates][]int{}
			for i := range x.plugins {
				x.file(mask, i)
			}
		}
		for subset := mask; subset >= 0; subset-- {
			if subset&^mask == 0 && !yield(mask, query.only(subset)) {
				return
			}
		}
	}
}

// Overlapping yields the instances that can see the same request as s.
func (x *Index) Overlapping(s Scope) iter.Seq[Plugin] {
	return func(yield func(Plugin) bool) {
		for mask, key := range x.bucketsOf(s) {
			for _, i := range x.buckets[mask][key] {
				if !yield(*x.plugins[i]) {
					return
				}
			}
		}
	}
}

// First returns an instance that can see the same request as s, if there is one.
func (x *Index) First(s Scope) (Plugin, bool) {
	for p := range x.Overlapping(s) {
		return p, true
	}
	return Plugin{}, false
}

// Take is [Index.Overlapping] for a search that visits each instance once: it forgets what it
// returns. An instance can come up again, but at most eight times in all.
func (x *Index) Take(s Scope) (taken []Plugin) {
	for mask, key := range x.bucketsOf(s) {
		for _, i := range x.buckets[mask][key] {
			taken = append(taken, *x.plugins[i])
		}
		delete(x.buckets[mask], key)
	}
	return taken
}
