package identity

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"rate-limiting-go/plugin/facts"
)

// maxConverted bounds a body that has to be inflated or converted to UTF-8, before and after.
const maxConverted = 1 << 20

var contentEncoding = facts.Header("Content-Encoding")

// BodyFacts say whether a request has a body, and how to read it.
var BodyFacts = []facts.Fact{facts.ContentType, facts.ContentLength, contentEncoding, facts.UpstreamScheme}

// A body is a request's body, made readable once for all limits and expressions.
type body struct {
	contentType string
	content     string // inflated
	text        string // content in UTF-8
	err         error  // why nobody can tell what it holds

	fields map[string]bodyField // the results of [body.field] so far
	values map[string]bodyValue // and those of [Request.BodyValue]
}

// BodyText returns the request's body, inflated and in UTF-8, or "" if it has none. An error is a [*Refusal].
func (r *Request) BodyText() (string, error) {
	b := r.readBody()
	return b.text, b.err
}

// ForgetBody lets go of the body's memory. Nothing may read the body afterwards.
func (r *Request) ForgetBody() { r.body = nil }

func (r *Request) readBody() *body {
	if r.body == nil {
		r.body = &body{contentType: r.Get(facts.ContentType)}
		r.body.err = r.body.load(r)
	}
	return r.body
}

func (b *body) load(request facts.Source) error {
	length, err := strconv.ParseInt(request.Get(facts.ContentLength), 10, 64)
	switch {
	case length > facts.MaxBody:
		return ErrBodyTooLarge
	case err == nil && length == 0:
		return nil
	case b.isGRPCStream(request): // its end may never come
		return nil
	}

	raw := request.Get(facts.Body)
	if raw == facts.TooLong || len(raw) > facts.MaxBody {
		return ErrBodyTooLarge
	}
	b.content, err = inflate(raw, request.Get(contentEncoding))
	if err != nil || b.content == "" {
		return err
	}
	if !knowsCharsets(b.contentType) {
		return ErrBodyEncoding
	}
	b.text, err = toUTF8(b.content)
	return err
}

// isGRPCStream believes the client's Content-Type only if the upstream speaks gRPC. Any other might read the
// body as JSON.
func (b *body) isGRPCStream(request facts.Source) bool {
	return strings.HasPrefix(b.contentType, "application/grpc") &&
		strings.HasPrefix(request.Get(facts.UpstreamScheme), "grpc")
}

func inflate(raw, coding string) (string, error) {
	var (
		inflated io.Reader
		err      error
	)
	coding = strings.ToLower(trim(coding))
	switch {
	case coding == "" || coding == "identity" || raw == "":
		return raw, nil
	case len(raw) > maxConverted:
		return "", ErrBodyTooLarge
	case coding == "gzip" || coding == "x-gzip":
		inflated, err = gzip.NewReader(strings.NewReader(raw))
	case coding == "deflate":
		inflated, err = zlib.NewReader(strings.NewReader(raw))
	default:
		return "", ErrBodyEncoding
	}
	var content strings.Builder
	if err == nil {
		_, err = io.Copy(&content, io.LimitReader(inflated, maxConverted+1))
	}
	switch {
	case err != nil:
		return "", ErrBodyMalformed
	case content.Len() > maxConverted:
		return "", ErrBodyTooLarge
	}
	return content.String(), nil
}

var knownCharset = regexp.MustCompile(`^\s*=\s*"?(utf-?(8|16|32)|us-ascii|iso-8859-|latin1|windows-125)`)

// knowsCharsets reports whether each charset in a Content-Type is Unicode or extends ASCII.
func knowsCharsets(contentType string) bool {
	for _, rest := range strings.Split(strings.ToLower(contentType), "charset")[1:] {
		if !knownCharset.MatchString(rest) {
			return false
		}
	}
	return true
}

// toUTF8 drops a byte order mark, and converts UTF-16 and UTF-32. Like JSON parsers, it tells them by
// that mark or by the zero bytes of the first character.
func toUTF8(text string) (string, error) {
	var wide encoding.Encoding
	switch {
	case len(text) < 4:
	case text[:2] == "\x00\x00":
		wide = utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case text[2:4] == "\x00\x00":
		wide = utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case text[0] == 0 || text[:2] == "\xfe\xff":
		wide = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case text[1] == 0 || text[:2] == "\xff\xfe":
		wide = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	if wide != nil {
		if len(text) > maxConverted {
			return "", ErrBodyTooLarge
		}
		text, _ = wide.NewDecoder().String(text) // it replaces what is invalid
	}
	return strings.TrimPrefix(text, "\ufeff"), nil
}
