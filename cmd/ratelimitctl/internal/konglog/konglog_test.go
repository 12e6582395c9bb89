package konglog_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"rate-limiting-go/cmd/ratelimitctl/internal/konglog"
)

const (
	first  = `{"started_at":1767225600001,"consumer":{"tags":{}}}`
	second = `{"started_at":1.767225600003e12,"consumer":{"tags":null}}`
)

func readAll(logs ...*konglog.Log) (places []string, err error) {
	for {
		r, err := konglog.Next(logs)
		if r == nil {
			return places, err
		}
		places = append(places, r.Where())
	}
}

func TestLogsAsTheyAreSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).
		NewEncoder().
		String(first + "\r\n" + second + "\r\n")
	for name, tc := range map[string]struct {
		text, places string
		unreadable   int
	}{
		"no last line end":   {first + "\n" + second, "a:1 a:2", 0},
		"CRLF and a BOM":     {"\ufeff" + first + "\r\n" + second + "\r\n", "a:1 a:2", 0},
		"UTF-16":             {utf16, "a:1 a:2", 0},
		"blank lines":        {"\n" + first + "\n \n" + second + "\n\n", "a:2 a:4", 0},
		"a container's log":  {"kong-1 | " + first + "\nkong-1 | [notice] reloading {x}\n", "a:1", 1},
		"cut at both ends":   {first[9:] + "\n" + first + "\n" + second[:20], "a:2", 2},
		"another JSON log":   {`{"level":"info"}` + "\nnull\n[1]\n" + first, "a:4", 3},
		"a time in seconds":  {`{"started_at":1767225600}` + "\n" + first, "a:2", 1},
		"an enormous line":   {strings.Repeat(" ", 3<<20) + first + "\n" + second, "a:2", 1},
		"a node that's idle": {"", "", 0},
	} {
		log := konglog.Open("a", strings.NewReader(tc.text))
		places, err := readAll(log)
		if strings.Join(places, " ") != tc.places || log.Unreadable != tc.unreadable || err != nil {
			t.Errorf("%s: read %v and skipped %d, %v", name, places, log.Unreadable, err)
		}
	}
}

func TestAForeignFileIsRefused(t *testing.T) {
	_, err := readAll(konglog.Open("a", strings.NewReader(first)),
		konglog.Open("b.gz", strings.NewReader("\x1f\x8b\x08")))
	if err == nil || !strings.HasPrefix(err.Error(), "b.gz: no line") {
		t.Errorf("got %v", err)
	}
}

func TestLogsAreReadSideBySide(t *testing.T) {
	places, err := readAll(konglog.Open("a", strings.NewReader(first+"\n"+second)),
		konglog.Open("b", strings.NewReader(`{"started_at":1767225600002}`)))
	if !slices.Equal(places, []string{"a:1", "b:1", "a:2"}) || err != nil {
		t.Errorf("read %v, %v", places, err)
	}
}

func decode(t *testing.T, fields string) *konglog.Record {
	t.Helper()
	var r konglog.Record
	if err := json.Unmarshal([]byte("{"+fields+"}"), &r); err != nil {
		t.Fatal(err)
	}
	return &r
}

func TestWhichRequestsReachedALimiter(t *testing.T) {
	const byKong, byUpstream = `"route":{},"latencies":{"proxy":-1},`, `"route":{},"latencies":{"proxy":0},`
	for _, tc := range []struct {
		fields           string
		reached, limited bool
	}{
		{`"response":{"status":404}`, false, false},
		{`"route":{},"session":{"status":200}`, false, false},
		{byKong + `"response":{"status":401}`, false, false},
		{byKong + `"response":{"status":403}`, false, false},
		{byKong + `"response":{"status":200},"request":{"method":"OPTIONS"}`, false, false},
		{byKong + `"response":{"status":200},"request":{"method":"GET"}`, true, false},
		{byKong + `"response":{"status":429}`, true, true},
		{byKong + `"response":{"status":403},"rate_limiting":{"outcome":"limited"}`, true, true},
		{byKong + `"response":{"status":403},"rate_limiting":{"outcome":"forbidden"}`, true, false},
		{byUpstream + `"response":{"status":401}`, true, false},
		{byUpstream + `"response":{"status":429}`, true, false},
	} {
		if r := decode(t, tc.fields); r.ReachedLimiter() != tc.reached || r.WasLimited() != tc.limited {
			t.Errorf("%s: reached %t, limited %t", tc.fields, r.ReachedLimiter(), r.WasLimited())
		}
	}
}

func TestPath(t *testing.T) {
	for uri, want := range map[string]string{
		"/": "/", "/a?b=/c": "/a", "/a/": "/a/", "//a/./b/..": "/a/",
		"/%61%2fb": "/a%2Fb", "/a/%2e%2e/b": "/b", "/..": "/", "/100%": "/100%",
	} {
		if got := decode(t, `"request":{"uri":"`+uri+`"}`).Path(); got != want {
			t.Errorf("%s gives %s, want %s", uri, got, want)
		}
	}
}

func TestHeader(t *testing.T) {
	r := decode(t, `"request":{"headers":{"x-tenant":["a","b"],"x_tenant":"c","authorization":"REDACTED"}}`)
	values, logged := r.Header("X-Tenant")
	if !slices.Equal(slices.Sorted(slices.Values(values)), []string{"a", "b", "c"}) || !logged {
		t.Errorf("X-Tenant is %v, %t", values, logged)
	}
	if values, logged := r.Header("Absent"); values != nil || !logged {
		t.Errorf("an absent header is %v, %t", values, logged)
	}
	if _, logged := r.Header("Authorization"); logged {
		t.Error("a redacted header passes for logged")
	}
}
