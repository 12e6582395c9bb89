package quota

import (
	"context"
	"errors"
	"fmt"
)

// An InputError says that a field of a call has a value that cannot be used.
type InputError struct{ Field, Problem string }

func (e *InputError) Error() string { return e.Problem }

// A NotFoundError says that what a field names is not there. Nothing was changed.
type NotFoundError struct{ Field, Problem string }

func (e *NotFoundError) Error() string { return e.Problem }

// A ConflictError says that a call could mean several things, or contradicts an earlier one. Nothing was
// changed.
type ConflictError struct{ Field, Problem string }

func (e *ConflictError) Error() string { return e.Problem }

// An UnavailableError says that Kong or Redis did not give what was asked of it.
type UnavailableError struct {
	Service string // "Kong" or "Redis"
	Address string // may be empty
	Err     error
}

func (e *UnavailableError) Error() string {
	if e.Address == "" {
		return fmt.Sprintf("%s failed: %v", e.Service, e.Err)
	}
	return fmt.Sprintf("%s at %s failed: %v", e.Service, e.Address, e.Err)
}

func (e *UnavailableError) Unwrap() error { return e.Err }

func invalid(field, format string, args ...any) error {
	return &InputError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// unavailable wraps any error but the caller's own cancellation. It returns nil for nil.
func unavailable(service, address string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return &UnavailableError{Service: service, Address: address, Err: err}
}

func kongFailed(err error) error { return unavailable("Kong", "", err) }
