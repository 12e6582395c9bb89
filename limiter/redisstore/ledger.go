package redisstore

import "rate-limiting-go/limiter/fleet"

// appendLedgerInput appends what lua/ledger.lua gets as a Calendar counter's ledger_input.
func appendLedgerInput(text []byte, _ *fleet.Call, _ *fleet.Counter) []byte { return text }

// decodeLedgerReport takes in what lua/ledger.lua reports of a Calendar counter.
func decodeLedgerReport(string, *fleet.Call, *fleet.Counter) {}
