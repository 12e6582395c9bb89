package gateway

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
)

// A parsed file takes about fifty times its size in memory, and nearly all of a large one is consumers and
// their credentials. So Parse cuts those out of the text and parses them a batch at a time.

// batchBytes is about how much text is parsed at once.
const batchBytes = 64 << 10

// perConsumer are the lists at a file's root that grow with the number of consumers.
var perConsumer = []string{
	"consumers", "keyauth_credentials", "jwt_secrets", "basicauth_credentials", "hmacauth_credentials",
	"oauth2_credentials", "acls",
}

// Parse is [Read] for a caller that has no use for the parsed file. It needs far less memory for a file
// with many consumers. env fills in templates and references to Kong's env vault.
func Parse(name string, in io.Reader, env func(string) (string, bool), redisURL string) (*Gateway, error) {
	text, err := io.ReadAll(io.LimitReader(in, kongfile.MaxSize+1))
	if err != nil {
		return nil, err
	}
	p := &batchParser{name: name, env: env, text: text, entities: &Catalog{}}
	rest, err := p.parseInBatches()
	if err != nil { // as a whole the file may still be valid, and if it is not, the error has the right line
		p.entities = &Catalog{}
		rest, err = p.parse(text)
	}
	if err != nil {
		return nil, err
	}
	p.entities.addFile(rest)
	return read(rest, p.entities, redisURL)
}

type batchParser struct {
	name     string
	env      func(string) (string, bool)
	text     []byte
	entities *Catalog
}

func (p *batchParser) parse(text []byte) (*kongfile.File, error) {
	f, err := kongfile.Read(p.name, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	f.Env = p.env
	return f, nil
}

// parseInBatches adds the entities of each batch, and returns the rest of the file with its lines in place.
func (p *batchParser) parseInBatches() (*kongfile.File, error) {
	if len(p.text) < batchBytes || len(p.text) > kongfile.MaxSize {
		return p.parse(p.text)
	}
	isJSON := json.Valid(p.text)
	find := yamlBatches
	if isJSON {
		find = jsonBatches
	}

	var rest []byte
	copied, line := 0, 0
	for _, b := range find(p.text) {
		before, entries := p.text[copied:b.start], p.text[b.start:b.end]
		line += lineCount(before)
		document := slices.Concat([]byte(b.list+":\n"), entries)
		rest = append(rest, before...)
		if isJSON {
			document = slices.Concat([]byte(`{"`+b.list+`": [`), entries, []byte(`], "_format_version": "3.0"}`))
			rest = append(rest, "null"...) // the commas around it stay
		} else {
			document = append(document, "\n_format_version: '3.0'\n"...)
		}
		f, err := p.parse(document)
		if err != nil {
			return nil, err
		}
		for _, root := range f.Configurations() {
			shift(root, line, b.start)
		}
		p.entities.addFile(f)

		rest = append(rest, bytes.Repeat([]byte("\n"), lineCount(entries))...)
		line += lineCount(entries)
		copied = b.end
	}
	return p.parse(append(rest, p.text[copied:]...))
}

func lineCount(text []byte) int { return bytes.Count(text, []byte("\n")) }

// shift moves a batch's nodes apart from all others, since an entity without a name goes by its position.
func shift(n *yaml.Node, lines, columns int) {
	n.Line += lines
	n.Column += columns
	for _, child := range n.Content {
		shift(child, lines, columns)
	}
}

// A batch is a run of entries in one of the lists of perConsumer.
type batch struct {
	list       string
	start, end int
}

// A batcher gathers entries into batches.
type batcher struct {
	text    []byte
	batches []batch
	open    bool // the next entry may join the last batch
}

// add takes the next entry of a list, unless it may hold a plugin, or share an anchor with other entries.
func (b *batcher) add(list string, start, end int) {
	entry := b.text[start:end]
	if !slices.Contains(perConsumer, list) || bytes.Contains(entry, []byte("plugins")) || hasAnchor(entry) {
		b.open = false
		return
	}
	if !b.open {
		b.batches = append(b.batches, batch{list: list, start: start})
	}
	last := &b.batches[len(b.batches)-1]
	last.end = end
	b.open = end-last.start < batchBytes
}

// hasAnchor reports whether a word of the text begins as an anchor or an alias does.
func hasAnchor(text []byte) bool {
	for i := 1; i < len(text); i++ {
		if (text[i] == '&' || text[i] == '*') && bytes.IndexByte([]byte(" \t\n[{,:"), text[i-1]) >= 0 {
			return true
		}
	}
	return false
}

// yamlBatches finds the entries of block lists by their indentation.
func yamlBatches(text []byte) []batch {
	b := batcher{text: text}
	var list string
	start := -1
	dash := -1
	at := 0 // of the present entry, of its list's dashes, and of the line
	endEntry := func() {
		if start >= 0 {
			b.add(list, start, at)
		}
		start = -1
	}
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		content = bytes.TrimSpace(content)
		isEntry := bytes.HasPrefix(content, []byte("- ")) || string(content) == "-"
		switch {
		case len(content) == 0 || content[0] == '#':
		case isEntry && (dash < 0 || indent == dash):
			endEntry()
			start = at
			dash = indent
		case indent == 0 || start < 0:
			endEntry()
			b.open = false
			dash = -1
			list = rootKey(line)
		}
		at += len(line)
	}
	endEntry()
	return b.batches
}

// rootKey returns the key of a line such as "consumers:", and "" if anything but a comment follows it.
func rootKey(line []byte) string {
	key, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\ufeff")), []byte(":"))
	value = bytes.TrimSpace(value)
	if len(value) > 0 && value[0] != '#' {
		return ""
	}
	return string(key)
}

// jsonBatches finds the entries of the arrays at the root of valid JSON.
func jsonBatches(text []byte) []batch {
	b := batcher{text: text}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil
	}
	var value json.RawMessage
	for decoder.More() {
		key, _ := decoder.Token() // here and below, valid JSON gives no error
		list, _ := key.(string)
		if !bytes.HasPrefix(bytes.TrimLeft(text[decoder.InputOffset():], ": \t\r\n"), []byte("[")) {
			_ = decoder.Decode(&value)
			continue
		}
		_, _ = decoder.Token()
		for decoder.More() {
			_ = decoder.Decode(&value)
			end := int(decoder.InputOffset())
			b.add(list, end-len(value), end)
		}
		_, _ = decoder.Token()
		b.open = false
	}
	return b.batches
}
