package identity

import (
	"errors"
	"net/http"
)

// A Refusal is a reason to refuse a request before it is counted. The client is shown it.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

// The refusals.
var (
	ErrUnidentified = forbidden("the request lacks the identity that it is limited by")
	ErrUnverified   = forbidden("the identity header is missing, repeated or not the authenticated consumer's")
	ErrAmbiguous    = forbidden("the header or parameter that identifies the request is repeated too often")

	ErrBodyTooLarge  = badBody(http.StatusRequestEntityTooLarge, "is too large to read")
	ErrBodyEncoding  = badBody(http.StatusUnsupportedMediaType, "must be UTF-8, either plain or compressed with gzip")
	ErrBodyMalformed = badBody(http.StatusBadRequest, "must be valid JSON or a valid form")
)

func forbidden(reason string) *Refusal { return &Refusal{Status: http.StatusForbidden, Reason: reason} }

func badBody(status int, fault string) *Refusal {
	return &Refusal{Status: status, Reason: "the rate limit depends on the body, which " + fault}
}

// Answer returns the status and the message for an error from [Resolver.Resolve].
func Answer(err error) (status int, message string) {
	status = http.StatusForbidden
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		status = refusal.Status
	}
	return status, http.StatusText(status) + ": " + err.Error()
}
