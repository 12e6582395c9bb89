package expression

import (
	"runtime"
	"sync"
	"weak"
)

// A cache shares values for as long as anything else holds them, so it needs no bound. It is safe for
// concurrent use.
type cache[K comparable, V any] struct {
	values sync.Map // a weak.Pointer[V] for each K
}

// get returns the value of a key, or nil.
func (c *cache[K, V]) get(key K) *V {
	stored, _ := c.values.Load(key)
	pointer, _ := stored.(weak.Pointer[V])
	return pointer.Value()
}

func (c *cache[K, V]) put(key K, value *V) {
	pointer := weak.Make(value)
	c.values.Store(key, pointer)
	runtime.AddCleanup(value, func(key K) { c.values.CompareAndDelete(key, pointer) }, key)
}
