package identity

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/facts"
)

const (
	maxSize       = 1 << 20
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data; boundary=b"
)

// A posted body is one with the headers that say how to read it.
type posted struct{ Content, Type, Encoding string }

func (p posted) request() *Request {
	return &Request{Source: facts.Map{facts.Body: p.Content, facts.ContentType: p.Type, contentEncoding: p.Encoding}}
}

func (p posted) Field(name string) ([]string, error) { return p.request().readBody().field(name) }

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func part(disposition, value string) string {
	return "--b\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + value + "\r\n"
}

func TestQuery(t *testing.T) {
	for query, want := range map[string]string{
		"user.id=ann":                       "ann",
		"x=%zz&%75ser.id=%61nn":             "ann",
		"USER.ID=+ann%20%00":                "ann",
		"user[id]=ann&user%5Bid%5D[]=ann":   "ann",
		"user[0][id][12]=ann":               "ann",
		"x=1;user.id=ann":                   "ann",
		"user.id=ann;x=1":                   "ann;x=1|ann",
		"user.id=Ann&user.id=&user.id=bob":  "Ann|bob",
		"user.id=caf%E9&user.id=cafe%CC%81": "café",
		"user.id=100%&user.id=%4":           "100%|%4",
		"user=ann&user[id][x]=ann&user.id":  "",

		"user.id=1&user.id=2&user.id=3&user.id=4&user.id=5&user.id=6": "1|2|3|4|5",
	} {
		values, err := queryValues(query, "user.id")
		if got := strings.Join(values, "|"); got != want || err != nil {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestCookie(t *testing.T) {
	for header, want := range map[string]string{
		`a=1; sid=x+y=`:            "x+y=",
		`sid = "ann" ;SID=%61nn`:   "ann",
		`sid=ann; b="; sid=bob`:    "ann|bob",
		`xsid=ann; sid; a=sid=ann`: "",
	} {
		values, err := cookieValues(header, "sid")
		if got := strings.Join(values, "|"); got != want || err != nil {
			t.Errorf("%s: got %q, want %q", header, got, want)
		}
	}
}

func TestCapture(t *testing.T) {
	for _, text := range []string{"a@b", "a%40b", "a@b;v=1", "a@b/", "a@b "} {
		if got := captureValue(text); got != "a@b" {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestNoSpellingOfABodyHidesItsField(t *testing.T) {
	const plain = `{"user": {"name": "ann"}}`
	utf16LE, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(plain)
	utf16BE, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)
	utf32LE, _ := utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(plain)
	for _, b := range []posted{
		{Content: plain, Type: jsonType},
		{Content: plain},
		{Content: plain, Type: formType},
		{Content: plain + " trailing", Type: "text/plain"},
		{Content: "\ufeff \r\n" + plain, Type: `Application/JSON; Charset="UTF-8"`},
		{Content: `{"\u0055ser": {"NAME": " \u0041nn\t"}}`},
		{Content: `{"user.name": "ann", "name": "bob", "x": {"user": {"name": "bob"}}, "y": "\"user.name\": \\"}`},
		{Content: `[{"user": [{"name": ["ann", null, {}]}]}]`},
		{Content: `{"pad": "` + strings.Repeat("x", facts.MaxBody-100) + `", "user": {"name": "ann"}}`},
		{Content: utf16LE}, {Content: utf16BE, Type: jsonType + "; charset=utf-16"}, {Content: utf32LE},
		{Content: gzipped(plain), Encoding: "GZIP"},
		{Content: "user%5Bname%5D=%41nn", Type: formType},
		{Content: "user.name=ann"},
		{Content: "\x00x&user.name=ann", Type: formType},
		{Content: "[x]=1&user.name=ann", Type: formType + "; x=json"},
		{
			Content: part(`name="user[name]"; filename="f"`, "&user.name=bob") + part("name=user.name",
				"ann") + "--b--",
			Type: multipartType,
		},
	} {
		if got, err := b.Field("user.name"); !slices.Equal(got, []string{"ann"}) || err != nil {
			t.Errorf("%.80q as %s: got %q, %v", b.Content, b.Type, got, err)
		}
	}
}

func TestBody(t *testing.T) {
	for _, tc := range []struct {
		body posted
		want string
		err  error
	}{
		{posted{Content: `{"id": "a", "id": "b", "Id": "a"}`}, "a|b", nil},
		{posted{Content: `{"id": [7, 7.0, 0.7e1, "7", -0, 0, 12345678901234567891]}`}, "7|0|12345678901234567891", nil},
		{posted{Content: `{"id": "a", "x": "&id=b&"}`, Type: formType}, "a|b", nil},
		{posted{Content: `{"id": "a", "x": "&id=b&"}`, Type: jsonType}, "a", nil},
		{posted{Content: `{"id": {"x": 1}, "other": 2}`}, "", nil},
		{posted{Content: `not JSON`, Type: jsonType}, "", nil},
		{posted{Content: `7x`, Type: jsonType}, "", nil},
		{posted{Encoding: "br"}, "", nil},

		{posted{Content: `{"x": NaN, "id": "a"}`}, "", ErrBodyMalformed},
		{posted{Content: `/**/{"\u0069d": "a"}`, Type: jsonType}, "", ErrBodyMalformed},
		{
			posted{Content: `{"x": ` + strings.Repeat("[", 20000) + strings.Repeat("]", 20000) + `, "id": "a"}`}, "",
			ErrBodyMalformed,
		},
		{posted{Content: part("name=id", "a"), Type: multipartType}, "", ErrBodyMalformed},
		{posted{Content: part("name=x; name=id", "a") + "--b--", Type: multipartType}, "", ErrBodyMalformed},
		{posted{Content: "id=a", Encoding: "gzip"}, "", ErrBodyMalformed},
		{posted{Content: "id=a", Encoding: "br"}, "", ErrBodyEncoding},
		{posted{Content: "id=a", Type: formType + "; charset=ibm037"}, "", ErrBodyEncoding},
		{posted{Content: strings.Repeat(" ", facts.MaxBody) + "&id=a"}, "", ErrBodyTooLarge},
		{
			posted{Content: gzipped(`{"id": [` + strings.Repeat("1e308,", 170_000) + `1]}`), Encoding: "gzip"}, "",
			ErrAmbiguous,
		},
		{posted{Content: `{"id": "` + strings.Repeat("a", 2*maxSize) + `"}`}, "", ErrBodyTooLarge},
		{posted{Content: strings.Repeat("&", 2*maxSize) + "id=a"}, "", ErrBodyTooLarge},
		{
			posted{Content: strings.Repeat(part("name=x", ""), 20_000) + "--b--", Type: multipartType}, "",
			ErrBodyTooLarge,
		},
		{posted{Content: strings.Repeat("{\x00", maxSize)}, "", ErrBodyTooLarge},
		{posted{Content: gzipped(strings.Repeat(" ", 2*maxSize)), Encoding: "gzip"}, "", ErrBodyTooLarge},
	} {
		if got, err := tc.body.Field("id"); strings.Join(got, "|") != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("%.80q: got %q, %v; want %q, %v", tc.body.Content, got, err, tc.want, tc.err)
		}
	}
}

// FuzzBody checks that whatever value Go's own parsers would read is among those found.
func FuzzBody(f *testing.F) {
	f.Add(`{"a": [1, {"id": "x"}], "ID": "\u00e9\n"}`, jsonType)
	f.Add(`x=1;y&id=%41+b&id[]=c`, formType)
	f.Add(part("name=id", "a")+"--b--", multipartType)
	f.Add("\xff\xfe{\x00}\x00", "")
	f.Fuzz(func(t *testing.T, content, contentType string) {
		found, err := posted{Content: content, Type: contentType}.Field("id")
		if err != nil || len(found) > maxValues {
			return // the request is refused
		}
		var upstream struct{ ID string }
		if json.NewDecoder(strings.NewReader(content)).Decode(&upstream) != nil && contentType == formType {
			form, _ := url.ParseQuery(content)
			upstream.ID = form.Get("id")
		}
		// Go's JSON decoder replaces bytes that are not UTF-8, so they name nobody.
		want := Canonical(upstream.ID, true)
		if want != "" && !strings.Contains(want, "\ufffd") && !slices.Contains(found, want) {
			t.Errorf("found %q, and the upstream reads %q", found, want)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("a=1&id=%41+b;c&id[0]=%", "id")
	f.Fuzz(func(t *testing.T, query, name string) {
		_, _ = cookieValues(query, name)
		found, err := queryValues(query, name)
		if err != nil {
			return // the request is refused
		}
		form, _ := url.ParseQuery(query)
		want := Canonical(form.Get(name), false)
		if want != "" && name == strings.TrimSpace(name) && len(found) <= maxValues && !slices.Contains(found, want) {
			t.Errorf("found %q, and the upstream reads %q", found, want)
		}
	})
}

// FuzzJSON checks that valid JSON is read as encoding/json reads it, and that no text makes the scanner panic.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1, -2.5e3, true, null, {}], "b\\": "\ud83d\ude00\ud83d \"\/\t"}`)
	f.Add(`["\u12", "\`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := DecodeJSON(text)
		if !json.Valid([]byte(text)) || !utf8.ValidString(text) {
			return
		}
		var want any
		standard := json.NewDecoder(strings.NewReader(text))
		standard.UseNumber()
		_ = standard.Decode(&want) // it is valid
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, %v; want %#v", got, err, want)
		}
	})
}

func TestALongBodyIsSearchedWithoutBeingCopied(t *testing.T) {
	body := posted{Content: `{"x": [` + strings.Repeat(`{"a": "b\n", "c": 1e308}, `, 200_000) + `0], "id": "ann"}`}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	found, err := body.Field("id")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || len(found) != 1 || used > 64<<10 {
		t.Errorf("found %q, %v, in %d bytes of memory", found, err, used)
	}
}

func TestEverySpellingOfAHeaderIsOneClient(t *testing.T) {
	for _, tc := range []struct {
		name, usual string
		others      []string
	}{
		{"X-Org", "acme", []string{"acme\t", "\tacme", "acme \t ", "acme\v", "acme\xa0", "acme\u00a0", "\u2003acme"}},
		{"X-Org", "café co", []string{"cafe\u0301 co", "caf\xe9 co", "café\t co"}},
		{"Authorization", "Bearer abc", []string{"bearer abc", "BEARER   abc", "Bearer\tabc"}},
		{"Host", "api.test", []string{"API.test", "api.test.", "api.test:1", "api.test.:x:1"}},
		{"X-Forwarded-Host", "[2001:db8::1]", []string{"[2001:DB8::1]:443"}},
		{"Origin", "https://api.test:8443", []string{"https://API.test:8443"}},
		{"X-Forwarded-For", "a, b", []string{"a,b", ",a ,\tb,"}},
	} {
		want := limiter.Digest(tc.usual) // the counters that are stored already have this name
		for _, value := range append(tc.others, tc.usual) {
			if got := OfHeader(tc.name, value).Value; got != want {
				t.Errorf("%s: %q is not %q", tc.name, value, tc.usual)
			}
		}
	}
	if OfHeader("Authorization", "Bearer abc") == OfHeader("Authorization", "Bearer ABC") {
		t.Error("two tokens share a counter")
	}
}

func BenchmarkBody(b *testing.B) {
	for _, shape := range []struct{ name, before, padding, after string }{
		{"image", `{"data":"`, `iVBORw0K`, `","id":"ann"}`},
		{"keys", `{`, `"key":1,`, `"id":"ann"}`},
		{"escaped-keys", `{`, `"\n":1,`, `"id":"ann"}`},
		{"numbers", `{"id":[`, `1e308,`, `1]}`},
		{"arrays", `[`, `[],`, `{"id":"ann"}]`},
		{"form", ``, `k[0][1][2][3][4][5][6][7]=%41%41&`, `id=ann`},
	} {
		for _, size := range []int{100, 1 << 20, facts.MaxBody - 100} {
			body := posted{Content: shape.before + strings.Repeat(shape.padding, size/len(shape.padding)) + shape.after}
			b.Run(fmt.Sprint(shape.name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(body.Content)))
				for b.Loop() {
					_, _ = body.Field("id") // some are refused
				}
			})
		}
	}
}
