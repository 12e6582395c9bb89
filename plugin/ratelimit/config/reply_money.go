package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A limit with a currency counts in millionths of it.
const (
	millionths   = 1_000_000
	moneyDigits  = 6
	minimumCents = 2 // digits that are shown even if they are zeros
)

// Currency returns the currency in whose millionths the limit counts, or "" if it does not count money.
// o may be nil.
func (o *OnReply) Currency() string {
	if o == nil || o.Tokens == nil {
		return ""
	}
	return o.Tokens.Currency
}

// FormatAmount shows an amount of a limit: 12500000 is "12.50 USD" in that currency, and "12500000" in none.
// It never rounds.
func FormatAmount(amount int64, currency string) string {
	if currency == "" {
		return strconv.FormatInt(amount, 10)
	}
	sign, size := "", uint64(amount)
	if amount < 0 {
		sign = "-"
		size = -size
	}
	fraction := fmt.Sprintf("%0*d", moneyDigits, size%millionths)
	fraction = fraction[:minimumCents] + strings.TrimRight(fraction[minimumCents:], "0")
	return fmt.Sprintf("%s%d.%s %s", sign, size/millionths, fraction, currency)
}

var moneyPattern = regexp.MustCompile(`^(-?[0-9]+)(?:\.([0-9]{1,6}))? ?([A-Za-z]{3})$`)

// ParseAmount reads what [FormatAmount] shows. A whole number with no currency is in the limit's own units,
// which for money are millionths.
func ParseAmount(text, currency string) (int64, error) {
	digits := text
	if money := moneyPattern.FindStringSubmatch(text); money != nil && strings.EqualFold(money[3], currency) {
		digits = money[1] + money[2] + strings.Repeat("0", moneyDigits-len(money[2]))
	}
	amount, err := strconv.ParseInt(digits, 10, 64)
	switch {
	case err == nil:
		return amount, nil
	case currency == "":
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return 0, fmt.Errorf(`%q is neither an amount such as "12.50 %s" nor a whole number of millionths`, text, currency)
}
