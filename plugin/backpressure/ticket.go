package backpressure

import (
	"encoding/json"
	"fmt"
	"time"

	"rate-limiting-go/limiter/concurrency/permits"
)

// A ticket goes with an admitted request until it ends. It holds all that is needed then, because it
// may come back to another config or another process.
type ticket struct {
	Namespace string
	Client    string // whose breaker and adaptive limit admitted it
	Admitted  time.Time
	Permits   []permits.Permit
}

func (t ticket) String() string {
	text, _ := json.Marshal(t) // strings and the present time always encode
	return string(text)
}

func parseTicket(text string) (t ticket, err error) {
	if err := json.Unmarshal([]byte(text), &t); err != nil {
		return t, fmt.Errorf("another plugin has changed the request's ticket: %w", err)
	}
	return t, nil
}
