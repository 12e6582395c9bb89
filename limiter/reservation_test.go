package limiter_test

import (
	"reflect"
	"testing"
	"time"

	"rate-limiting-go/limiter"
)

func fullReservation(t testing.TB) limiter.Reservation {
	zone, err := time.LoadLocation("America/Sao_Paulo")
	if err != nil {
		t.Fatal(err)
	}
	return limiter.Reservation{
		At: time.UnixMilli(1_830_000_000_123),
		Check: limiter.Check{
			Key: limiter.Key{Namespace: "a:b", Rule: "r", Kind: "tag", Value: "\x00\xff"},
			Windows: []limiter.Window{
				{Algorithm: limiter.TokenBucket, Size: time.Minute, Limit: 7, Burst: 9},
				{Algorithm: limiter.Calendar, Size: limiter.Month, Limit: limiter.MaxLimit},
			},
			Cost:       2000,
			Overage:    limiter.AnyOverage,
			DryRun:     true,
			Ban:        time.Hour,
			Name:       "Zoë",
			Zone:       zone,
			BillingDay: 31,
		},
	}
}

func TestAReservationSurvivesMarshalling(t *testing.T) {
	want := fullReservation(t)
	data, err := want.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var got limiter.Reservation
	err = got.UnmarshalBinary(data)
	if err != nil || got.Check.Zone.String() != want.Check.Zone.String() {
		t.Fatalf("got %+v, %v", got, err)
	}
	got.Check.Zone = want.Check.Zone
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	for size := range data {
		if err := got.UnmarshalBinary(data[:size]); err == nil {
			t.Errorf("its first %d bytes were taken for a reservation", size)
		}
	}
}

func FuzzUnmarshalReservation(f *testing.F) {
	data, _ := fullReservation(f).MarshalBinary()
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var r limiter.Reservation
		if err := r.UnmarshalBinary(data); err != nil {
			return
		}
		if err := r.Check.Validate(); err != nil {
			t.Errorf("%+v: %v", r, err)
		}
	})
}
