package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

//go:embed pages
var pageFiles embed.FS

// scripts are joined in this order, so each can use what the earlier ones define.
var scripts = []string{"dom.js", "format.js", "api.js", "charts.js", "now.js", "client.js", "usage.js", "main.js"}

// pages are one document, which holds no data. It is the sign-in form until it has a token, and from then on
// it draws each page from the API's answers.
type pages struct {
	document string
	policy   string // lets nothing load or run but the document's own script and style
}

func newPages() (*pages, error) {
	frame, err := readPages("index.html")
	if err != nil {
		return nil, err
	}
	style, err := readPages("style.css")
	if err != nil {
		return nil, err
	}
	script, err := readPages(scripts...)
	if err != nil {
		return nil, err
	}
	return &pages{
		document: strings.NewReplacer("/* style */", style, "/* script */", script).Replace(frame),
		policy: "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; " +
			"frame-ancestors 'none'; style-src " + sourceHash(style) + "; script-src " + sourceHash(script),
	}, nil
}

func readPages(names ...string) (string, error) {
	var joined strings.Builder
	for _, name := range names {
		text, err := pageFiles.ReadFile("pages/" + name)
		if err != nil {
			return "", err
		}
		joined.Write(text)
	}
	return strings.ReplaceAll(joined.String(), "\r\n", "\n"), nil // as a browser does before it checks a hash
}

func sourceHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (p *pages) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", p.policy)
	w.Header().Set("Referrer-Policy", "no-referrer")
	_, _ = io.WriteString(w, p.document) // the client has left
}
