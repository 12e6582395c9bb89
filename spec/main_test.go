// Package spec tests behaviour over HTTP, through whichever gateway GATEWAY selects.
package spec

import (
	"testing"

	"rate-limiting-go/test/harness/gatewaytest"
)

func TestMain(m *testing.M) { gatewaytest.Main(m) }
