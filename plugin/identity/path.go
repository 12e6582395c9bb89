package identity

import (
	"path"
	"slices"
	"strings"
)

// PathIs reports whether an upstream may take the request's path for want.
func (r *Request) PathIs(want string) bool {
	return r.anyReading(want, func(have, want string) bool {
		return strings.EqualFold(strings.TrimSuffix(have, "/"), strings.TrimSuffix(want, "/"))
	})
}

// PathHasPrefix reports whether an upstream may take the request's path for one that starts with prefix.
func (r *Request) PathHasPrefix(prefix string) bool {
	return r.anyReading(prefix, func(have, prefix string) bool {
		return strings.EqualFold(have[:min(len(have), len(prefix))], prefix) ||
			strings.EqualFold(have, strings.TrimSuffix(prefix, "/"))
	})
}

// anyReading reports whether any reading of the request's path matches a configured one.
func (r *Request) anyReading(configured string, matches func(have, want string) bool) bool {
	if len(r.paths) == 0 {
		r.paths = appendReadings(r.paths, r.Path())
	}
	decoded := unescape(configured)
	return slices.ContainsFunc(r.paths, func(have string) bool {
		return matches(have, configured) || decoded != configured && matches(have, decoded)
	})
}

// appendReadings appends each way in which an upstream may read a path that Kong has normalised. Kong
// keeps %2F, backslashes and ;parameters. Servers differ in which of those they resolve, and in what order.
func appendReadings(readings []string, normalised string) []string {
	readings = append(readings, normalised)
	if !strings.ContainsAny(normalised, `%;\ `) {
		return readings
	}
	decoded := decodePath(normalised)
	for _, reading := range []string{decoded, dropParameters(decoded), decodePath(dropParameters(normalised))} {
		readings = append(readings, reading, path.Clean(reading))
	}
	return readings
}

// decodePath decodes a path twice, as a proxy and the server behind it may do between them.
func decodePath(p string) string {
	return strings.ReplaceAll(unescape(unescape(p)), `\`, "/")
}

// dropParameters removes the ;parameters of each segment, and the spaces around it.
func dropParameters(p string) string {
	segments := strings.Split(p, "/")
	for i, segment := range segments {
		segment, _, _ = strings.Cut(segment, ";")
		segments[i] = strings.TrimSpace(segment)
	}
	return strings.Join(segments, "/")
}
