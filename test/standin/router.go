package main

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A matcher is a route with one of its paths.
type matcher struct {
	*route
	pattern *regexp.Regexp
	rank    []int // Kong's priority, most significant part first
}

func newMatchers(routes []*route) ([]matcher, error) {
	var matchers []matcher
	for _, r := range routes {
		conditions := min(len(r.Paths), 1) + min(len(r.Hosts), 1) + min(len(r.Methods), 1) + min(len(r.Headers), 1)
		paths := r.Paths
		if len(paths) == 0 {
			paths = []string{""}
		}
		for _, p := range paths {
			expr, isRegex := strings.CutPrefix(p, "~")
			rank := []int{conditions, min(len(r.Hosts), 1), len(r.Headers), 1, 0}
			if !isRegex {
				expr = regexp.QuoteMeta(p)
				rank[3] = 0
				rank[4] = len(p)
			}
			pattern, err := regexp.Compile("^(?:" + expr + ")")
			if err != nil {
				return nil, err
			}
			matchers = append(matchers, matcher{r, pattern, rank})
		}
	}
	slices.SortStableFunc(matchers, func(a, b matcher) int { return slices.Compare(b.rank, a.rank) })
	return matchers, nil
}

// match returns the request's route, or nil, and the part of the path that goes to the upstream.
func (c *config) match(r *http.Request, path string) (*route, string) {
	for _, m := range c.matchers {
		if at := m.pattern.FindStringIndex(path); at != nil && m.accepts(r) {
			if m.StripPath == nil || *m.StripPath {
				path = path[at[1]:]
			}
			return m.route, path
		}
	}
	return nil, ""
}

func (m matcher) accepts(r *http.Request) bool {
	host, _, _ := net.SplitHostPort(r.Host)
	allows := func(allowed []string, values ...string) bool {
		return len(allowed) == 0 || slices.ContainsFunc(allowed, func(a string) bool {
			return slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(a, v) })
		})
	}
	for name, allowed := range m.Headers {
		if !allows(allowed, r.Header.Values(name)...) {
			return false
		}
	}
	return allows(m.Methods, r.Method) && allows(m.Hosts, r.Host, host)
}

var escape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

const reserved = "!*'();:@&=+$,/?%#[]"

// normalize returns the form of a path that Kong routes on: escapes decoded, but those of reserved
// characters put in upper case; dot segments resolved and slashes merged. A trailing slash stays.
func normalize(raw string) string {
	decoded := escape.ReplaceAllStringFunc(raw, func(e string) string {
		if char, _ := url.PathUnescape(e); !strings.Contains(reserved, char) {
			return char
		}
		return strings.ToUpper(e)
	})
	clean := path.Clean(decoded)
	if _, last := path.Split(decoded); clean != "/" && (last == "" || last == "." || last == "..") {
		clean += "/"
	}
	return clean
}

// escapeUnsafe makes a normalised path fit for a request line again.
func escapeUnsafe(path string) string {
	var safe []byte
	for _, c := range []byte(path) {
		if c > ' ' && c <= '~' {
			safe = append(safe, c)
		} else {
			safe = fmt.Appendf(safe, "%%%02X", c)
		}
	}
	return string(safe)
}
