package quota

import (
	"context"
	"maps"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/activity"
)

// currencyOf returns the currency of a key's limit, by the config or else by what the servers have posted. It is
// "" if the limit counts no money.
func (v *view) currencyOf(key limiter.Key, l configured) string {
	if l.known() {
		return l.OnReply.Currency()
	}
	return v.postedCurrencies().Of(key)
}

func (a *account) currency(c *counter) string { return a.currencyOf(c.Key, c.limit) }

func (v *view) readCurrencies(ctx context.Context) activity.Currencies {
	all := activity.Currencies{}
	for _, c := range v.connections {
		posted, _ := c.Board.Currencies(ctx) // no server has posted where the ACL forbids the board
		maps.Copy(all, posted)
	}
	return all
}
