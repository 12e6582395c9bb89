package config_test

import (
	"testing"

	"rate-limiting-go/plugin/ratelimit/config"
)

func TestAmountsAreShownAndReadExactly(t *testing.T) {
	for _, c := range []struct {
		amount          int64
		currency, shown string
	}{
		{12_500_000, "USD", "12.50 USD"},
		{1234, "EUR", "0.001234 EUR"},
		{0, "USD", "0.00 USD"},
		{-500_100, "USD", "-0.5001 USD"},
		{42, "", "42"},
	} {
		if got := config.FormatAmount(c.amount, c.currency); got != c.shown {
			t.Errorf("%d is shown as %q, want %q", c.amount, got, c.shown)
		}
		if got, err := config.ParseAmount(c.shown, c.currency); got != c.amount || err != nil {
			t.Errorf("%q is read as %d, %v", c.shown, got, err)
		}
	}
}

func TestAnUnclearAmountIsRefused(t *testing.T) {
	for _, text := range []string{"12.5", "12 EUR", "0.0000001 USD", "99999999999999 USD", "USD", ""} {
		if got, err := config.ParseAmount(text, "USD"); err == nil {
			t.Errorf("%q is read as %d", text, got)
		}
	}
}
