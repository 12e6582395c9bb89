// Package zones finds time zones by name, and reads each from the disk only once.
package zones

import (
	"strings"
	"sync"
	"time"
)

var loaded sync.Map // of *time.Location, by name

// Load is [time.LoadLocation] with a cache.
func Load(name string) (*time.Location, error) {
	if zone, ok := loaded.Load(name); ok {
		return zone.(*time.Location), nil
	}
	name = strings.Clone(name) // it may be part of something much larger
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, err
	}
	loaded.Store(name, zone)
	return zone, nil
}
