package redisstore

import (
	"encoding/binary"

	"rate-limiting-go/limiter/fleet"
)

// This file is the other end of lua/receipts.lua.

// What a check's settings say of its receipts.
const (
	noReceipts = iota
	firstReceipts
	repeatedReceipts
)

func receiptsOf(c *fleet.Call) byte {
	switch {
	case len(c.Shares) == 0:
		return noReceipts
	case c.Repeats:
		return repeatedReceipts
	}
	return firstReceipts
}

// appendReceipts appends two strings, each after its length: the receipts' IDs, and their shares.
func appendReceipts(text []byte, shares []fleet.Share) []byte {
	const lengthSize, shareSize = 4, 8 + 2 + 2*numberSize
	start := len(text)
	text = binary.BigEndian.AppendUint32(text, 0)
	for i, s := range shares {
		if i == 0 || s.ID != shares[i-1].ID {
			text = binary.BigEndian.AppendUint64(text, s.ID)
		}
	}
	binary.BigEndian.PutUint32(text[start:], uint32(len(text)-start-lengthSize))

	text = binary.BigEndian.AppendUint32(text, uint32(len(shares)*shareSize))
	for _, s := range shares {
		text = binary.BigEndian.AppendUint64(text, s.ID)
		text = binary.BigEndian.AppendUint16(text, uint16(s.Counter))
		text = appendNumbers(text, s.Earlier, s.Latest)
	}
	return text
}
