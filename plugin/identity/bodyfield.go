package identity

import (
	"io"
	"mime"
	"mime/multipart"
	"strings"
)

// Bounds on the search for a field. A body past one is too large.
const (
	maxFormFields = 1 << 20
	maxParts      = 10_000
	maxFieldBytes = 1 << 20 // of all the values that identify a request
)

type bodyField struct {
	values []string
	err    error
}

// field returns the values of a JSON or form field, in lower case. A body that cannot be read is refused,
// because counting it by anything else would give its client a fresh counter.
func (b *body) field(name string) ([]string, error) {
	found, known := b.fields[name]
	if known {
		return found.values, found.err
	}
	s := search{name: name, foldCase: true}
	found.err = b.search(&s, func(document *scanner) {
		document.find(name, true, func(written string) {
			if s.counts(written) {
				s.keep(textOf(written))
			}
		})
	})
	if found.err == nil {
		found.values = s.values
	}
	if b.fields == nil {
		b.fields = map[string]bodyField{}
	}
	b.fields[name] = found
	return found.values, found.err
}

type bodyValue struct {
	value any
	err   error
}

// BodyValue returns what a dotted path leads to in the body: a form's field, a value as from [DecodeJSON],
// or nil. It is an error if upstreams could read different values there.
func (r *Request) BodyValue(path string) (any, error) {
	b := r.readBody()
	found, known := b.values[path]
	if known {
		return found.value, found.err
	}
	found.value, found.err = b.value(path)
	if b.values == nil {
		b.values = map[string]bodyValue{}
	}
	b.values[path] = found
	return found.value, found.err
}

func (b *body) value(path string) (any, error) {
	inForm := search{name: path}
	inJSON := ""
	differ := false
	err := b.search(&inForm, func(document *scanner) {
		document.find(path, false, func(written string) {
			differ = differ || inJSON != "" && written != inJSON
			inJSON = written
		})
		if document.failed {
			inJSON = ""
		}
	})
	switch {
	case err != nil:
		return nil, err
	case differ, len(inForm.values) > 1, len(inForm.values) > 0 && inJSON != "":
		return nil, ErrAmbiguous
	case len(inForm.values) > 0:
		return inForm.values[0], nil
	case inJSON == "":
		return nil, nil
	case inJSON[0] == '"':
		return trim(unquote(inJSON)), nil
	}
	return DecodeJSON(inJSON)
}

// search reads the body in each way that an upstream might: by inJSON, and by s as a form. An upstream
// may disregard the Content-Type, so a body that looks like JSON is read as JSON whatever its type. Many
// ignore what follows the first JSON value.
func (b *body) search(s *search, inJSON func(document *scanner)) error {
	if b.err != nil || b.content == "" {
		return b.err
	}
	mediaType := strings.ToLower(b.contentType)
	isForm := strings.Contains(mediaType, "urlencoded")
	isMultipart := strings.Contains(mediaType, "multipart/")
	document := scanner{rest: b.text}
	first := document.peek()
	isJSON := first == '{' || !isForm && !isMultipart && (first == '[' || strings.Contains(mediaType, "json"))

	if isJSON {
		inJSON(&document)
	}
	malformed := document.failed
	if isMultipart {
		whole := s.multipart(b.content, b.contentType)
		malformed = malformed || !whole
	}
	if isForm || !isJSON && !isMultipart {
		s.form(b.content)
		if b.text != b.content {
			s.form(b.text)
		}
	}
	// A lenient upstream may read what a strict parser cannot, such as JSON with NaN or a comment.
	if s.err == nil && malformed && mayHold(b.text, s.name) {
		return ErrBodyMalformed
	}
	return s.err
}

// mayHold reports whether text may have the field's name, or an escape that could hide it.
func mayHold(text, name string) bool {
	last := name[strings.LastIndex(name, ".")+1:]
	return len(text) > maxConverted || strings.Contains(text, `\`) ||
		strings.Contains(strings.ToLower(text), strings.ToLower(last))
}

// multipart searches the fields of a multipart form, and reports whether it could read them all.
func (s *search) multipart(content, contentType string) bool {
	_, parameters, _ := mime.ParseMediaType(contentType) // without a boundary, the first part fails
	parts := multipart.NewReader(strings.NewReader(content), parameters["boundary"])
	headerBytes := 0
	for range maxParts {
		part, err := parts.NextPart()
		if err != nil {
			return err == io.EOF //nolint:errorlint // a wrapped EOF means that the form was cut short
		}
		headerBytes += sizeOfHeader(part)
		if headerBytes > maxFieldBytes {
			break
		}
		if part.FormName() == "" {
			return false
		}
		if part.FileName() != "" || !s.isFormKey(part.FormName()) {
			continue
		}
		value, err := io.ReadAll(io.LimitReader(part, maxFieldBytes+1))
		isBase64 := strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64")
		if err != nil || isBase64 || !knowsCharsets(part.Header.Get("Content-Type")) {
			return false
		}
		if !s.counts(string(value)) {
			return false
		}
		text, _ := toUTF8(string(value)) // it is short enough
		s.keep(text)
	}
	s.err = ErrBodyTooLarge
	return false
}

func sizeOfHeader(part *multipart.Part) (size int) {
	for name, values := range part.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}
