package permits

import (
	"testing"
	"time"

	"rate-limiting-go/limiter/redisconn"
)

func TestRequestsThatNoCallHasRoomForAreRefusedInTime(t *testing.T) {
	client := redisconn.New(redisconn.Options{Addr: "127.0.0.1:1"}, nil) // it is never called
	defer client.Close()
	s := &semaphore{table: New(NewRedis(client, "test"), Options{})}
	waitingFor := func(d time.Duration) *Waiter {
		w := &Waiter{arrived: time.Now().Add(-d), done: make(chan struct{})}
		s.insert(w)
		return w
	}
	overdue := waitingFor(time.Hour)
	inTime := waitingFor(-time.Hour)

	s.answered(&exchange{}, nil, answer{}, time.Now())
	if overdue.decision.Refusal != QueueFull || inTime.decided {
		t.Errorf("the decisions are %+v and %+v", overdue.decision, inTime.decision)
	}
}
