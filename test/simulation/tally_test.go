package simulation

import "time"

// A customer has a monthly quota, and a record of all that has happened to it. Its bills are worked out from that
// record alone, with none of the product's code.
type customer struct {
	name       string
	zone       *time.Location
	billingDay int
	limit      int64 // of its present plan
	overage    int64
	events     []event
}

// An event is one thing that happened in a period. Only what applies to it is set.
type event struct {
	period      int
	used        int64
	setsLimit   bool
	limit       int64
	grant, kept int64 // negative for what was revoked
	id          string
	reset       bool
}

// turn returns the start of the customer's n-th period. Period 0 starts in December 1999.
func (c *customer) turn(n int) time.Time {
	lastDay := time.Date(2000, time.Month(n+1), 0, 0, 0, 0, 0, time.UTC).Day()
	return time.Date(2000, time.Month(n), min(c.billingDay, lastDay), 0, 0, 0, 0, c.zone)
}

func (c *customer) periodOf(t time.Time) int {
	n := 0
	for !t.Before(c.turn(n + 1)) {
		n++
	}
	return n
}

// A bill is one period's figures.
type bill struct{ used, kept, overage int64 }

// An account is what one period has used, and has to pay with.
type account struct {
	used   int64
	limit  int64
	served int64 // within limits that were lowered afterwards
	grant  int64
	credit int64 // the kept grants that it has added, less those that were revoked or written off
}

// pay returns an account's bill, given the credit that earlier periods have left, and the credit that it leaves.
func (a *account) pay(carried int64) (b bill, left int64) {
	credit := max(carried+a.credit, 0)
	unpaid := max(a.used-max(a.limit, a.served)-a.grant, 0)
	spent := min(unpaid, credit)
	return bill{used: a.used, kept: spent, overage: unpaid - spent}, credit - spent
}

func payAll(accounts []account) (bills []bill, left int64) {
	for i := range accounts {
		var b bill
		b, left = accounts[i].pay(left)
		bills = append(bills, b)
	}
	return bills, left
}

// tally returns the bills of the periods up to the given one, the kept grants that are left, and those that
// resets have written off.
func (c *customer) tally(last int) (bills []bill, left, writtenOff int64) {
	accounts := make([]account, last+1)
	for _, e := range c.events {
		a := &accounts[e.period]
		if e.setsLimit {
			a.served = max(a.served, min(a.used, a.limit))
			for later := e.period; later <= last; later++ {
				accounts[later].limit = e.limit
			}
		}
		if e.reset {
			bills, _ = payAll(accounts)
			writtenOff += bills[e.period].kept
			*a = account{limit: a.limit, credit: a.credit - bills[e.period].kept}
		}
		a.used += e.used
		a.served = min(a.served, a.used)
		a.grant += e.grant
		a.credit += e.kept
	}
	bills, left = payAll(accounts)
	return bills, left, writtenOff
}

// appliedLimit returns the limit of the customer's last request.
func (c *customer) appliedLimit() (limit int64) {
	for _, e := range c.events {
		if e.setsLimit {
			limit = e.limit
		}
	}
	return limit
}

// grantOf returns the grants that end with a period.
func (c *customer) grantOf(period int) (units int64) {
	for _, e := range c.events {
		if e.period == period && e.reset {
			units = 0
		}
		if e.period == period {
			units += e.grant
		}
	}
	return units
}
