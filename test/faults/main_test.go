// Package faults tests what clients and operators see while processes are killed, Kong is reloaded
// and Redis fails, through whichever gateway GATEWAY selects.
package faults

import (
	"flag"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"rate-limiting-go/test/harness"
	"rate-limiting-go/test/harness/gatewaytest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	// These tests mostly wait, so more can run at once than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(scaled(6, 4))); err != nil {
		panic(err)
	}
	gatewaytest.Main(m)
}

// scaled returns one figure for the stand-in, where tests have to be quick, and another for real Kong.
func scaled(standIn, kong int) int {
	if harness.Selected() == harness.Kong {
		return kong
	}
	return standIn
}
