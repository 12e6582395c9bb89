// Package fairshare divides a fixed number of places between namespaces, so that a flood in one
// namespace cannot leave the others without any.
package fairshare

import "sync"

// A Pool lets a namespace take a place only while it holds fewer than are free. Of 900 places, one
// namespace can take 450, and two that fill up together can take 300 each. Nothing is set aside in
// advance, so the pool need not know which namespaces exist. It is safe for concurrent use.
type Pool struct {
	mu   sync.Mutex
	free int
	held map[string]int
}

// New returns a pool of size places.
func New(size int) *Pool { return &Pool{free: size, held: map[string]int{}} }

// TryAcquire takes a place for the namespace, or reports false if it has its share already.
func (p *Pool) TryAcquire(namespace string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[namespace] >= p.free {
		return false
	}
	p.held[namespace]++
	p.free--
	return true
}

// Release returns a place that the namespace has acquired.
func (p *Pool) Release(namespace string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free++
	p.held[namespace]--
	if p.held[namespace] == 0 {
		delete(p.held, namespace)
	}
}
