// Package kongfile reads, edits and writes the files that configure Kong: decK state, DB-less
// configuration, and Kubernetes manifests with KongPlugin resources, in YAML or JSON. It also finds
// a configuration inside another file, such as a ConfigMap or Helm values.
//
// Callers see plain trees. Aliases and merge keys are expanded on reading, so an edit changes one
// place only. [File.Text] then changes as little of the original text as it can.
package kongfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 64 << 20

// A File is a parsed Kong file, or the part of one that [File.Gateways] returns.
type File struct {
	Name string

	// Env, if set, fills in ${{ env "NAME" }} and ${NAME} in what [File.Value] returns.
	Env func(name string) (value string, ok bool)

	parts         []part
	sharedConfigs map[string]*yaml.Node // decK's _plugin_configs, by name

	encoding  encoding.Encoding
	templates *templates
	source    *source
	unusual   bool // see reader
}

// A part is what a file holds for one gateway: configurations, or else Kubernetes resources.
type part struct {
	configurations, resources []*yaml.Node
}

// Open reads the file at path.
func Open(path string) (*File, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return Read(path, in)
}

// Read parses a file. Its errors begin with name.
func Read(name string, in io.Reader) (*File, error) {
	f := &File{Name: name, templates: &templates{}}
	if err := f.read(in); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

func (f *File) read(in io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if err != nil {
		return err
	}
	if len(data) > MaxSize {
		return fmt.Errorf("is larger than %d MiB; split it by tag or by service", MaxSize>>20)
	}
	f.encoding = encodingOf(data)
	data, err = f.encoding.NewDecoder().Bytes(data)
	if err != nil {
		return err
	}
	if !utf8.Valid(data) {
		line := 1 + slices.IndexFunc(bytes.SplitAfter(data, []byte("\n")), func(line []byte) bool {
			return !utf8.Valid(line)
		})
		return fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", line)
	}
	r := &reader{templates: f.templates}
	f.source, err = r.parse(f.templates.hide(string(data)))
	if err != nil {
		return err
	}
	f.unusual = r.unusual
	f.parts = f.source.parts()
	if len(f.parts) == 0 {
		return errors.New("is not a decK, DB-less or Kubernetes file: it has no _format_version, Kong entities or kind")
	}
	return nil
}

// encodingOf returns the encoding that a byte order mark names. It writes that mark back.
func encodingOf(data []byte) encoding.Encoding {
	for mark, named := range map[string]encoding.Encoding{
		"\xef\xbb\xbf": unicode.UTF8BOM,
		"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if bytes.HasPrefix(data, []byte(mark)) {
			return named
		}
	}
	return encoding.Nop
}

// Write writes the result of [File.Text] in the encoding that the file came in.
func (f *File) Write(out io.Writer, text string) error {
	encoder := transform.NewWriter(out, f.encoding.NewEncoder())
	_, err := io.WriteString(encoder, text)
	return errors.Join(err, encoder.Close())
}

// Text returns the file with its edits. What no edit touched is the same, byte for byte.
func (f *File) Text() (string, error) {
	text := f.source.write()

	// A file that configures a gateway is worth reading back. That doubles the cost, so a large one
	// is read back only if it has YAML that the writer's own tests do not cover.
	const cheap = 2 << 20
	if text != f.source.text && (len(text) <= cheap || f.unusual) {
		want := f.source.fingerprint()
		written, err := (&reader{templates: f.templates, verifying: true}).parse(text)
		if err != nil || written.fingerprint() != want {
			const advice = "look for '? key', '|+' or '[key: value]' near a limiter, and write it another way"
			return "", errors.Join(fmt.Errorf("%s: uses YAML that cannot be edited safely; %s", f.Name, advice), err)
		}
	}
	return f.Restore(text), nil
}

// Gateways splits the file by the gateway that its entities go to. Documents belong together unless
// they name different workspaces. Each embedded configuration stands alone, and so do the
// Kubernetes resources as a whole. Edits to the results are edits to f.
func (f *File) Gateways() []*File {
	gateways := make([]*File, len(f.parts))
	for i := range f.parts {
		gateway := *f
		gateway.parts = f.parts[i : i+1]
		gateway.sharedConfigs = nil
		gateways[i] = &gateway
	}
	return gateways
}

// Configurations returns the root of each decK or DB-less document.
func (f *File) Configurations() (roots []*yaml.Node) {
	for _, p := range f.parts {
		roots = append(roots, p.configurations...)
	}
	return roots
}

// Resources returns every Kubernetes resource, including the items of a List.
func (f *File) Resources() (resources []*yaml.Node) {
	for _, p := range f.parts {
		resources = append(resources, p.resources...)
	}
	return resources
}

// AddResource adds a Kubernetes resource to the file, as a new document.
func (f *File) AddResource(resource *yaml.Node) { f.source.added = append(f.source.added, resource) }

// RemoveResource removes a Kubernetes resource that is a document, or an item of a List.
func (f *File) RemoveResource(resource *yaml.Node) {
	for i, d := range f.source.documents {
		if d.value == resource {
			f.source.documents[i].removed = true
		} else if slices.Contains(Items(d.value, "items"), resource) {
			var removal Removal
			removal.Add(d.value, "items", resource)
			removal.Apply()
		}
	}
	for i, p := range f.parts {
		f.parts[i].resources = slices.DeleteFunc(p.resources, func(n *yaml.Node) bool { return n == resource })
	}
}

// Workspace returns the Kong Enterprise workspace or the Konnect control plane that a
// configuration names, or "".
func Workspace(root *yaml.Node) string {
	for _, name := range []string{Text(root, "_workspace"), Text(root, "_konnect", "control_plane_name")} {
		if name != "" && name != "default" {
			return name
		}
	}
	return ""
}

// parts sorts what a source holds by gateway.
func (s *source) parts() []part {
	var parts []part
	var resources []*yaml.Node
	workspaces := map[string]int{}
	var search func(n *yaml.Node)
	search = func(n *yaml.Node) {
		if Get(n, "_format_version") != nil {
			parts = append(parts, part{configurations: []*yaml.Node{n}})
			return
		}
		if Text(n, "kind") != "" && Get(n, "metadata") != nil || strings.HasPrefix(Text(n, "kind"), "Kong") {
			resources = append(resources, n)
		}
		for _, child := range n.Content {
			search(child)
		}
	}
	for _, document := range s.documents {
		root := document.value
		if !isConfiguration(root) {
			search(root)
			continue
		}
		i, seen := workspaces[Workspace(root)]
		if !seen {
			i = len(parts)
			workspaces[Workspace(root)] = len(parts)
			parts = append(parts, part{})
		}
		parts[i].configurations = append(parts[i].configurations, root)
	}
	for _, e := range s.embedded {
		parts = append(parts, e.parts()...)
	}
	if len(resources) > 0 {
		parts = append(parts, part{resources: resources})
	}
	return parts
}

// isConfiguration tells the root of a decK or DB-less document. Helm values and Compose files have
// mappings under the same keys.
func isConfiguration(root *yaml.Node) bool {
	for _, key := range []string{"_format_version", "services", "routes", "consumers", "consumer_groups", "plugins"} {
		if value := Get(root, key); value != nil && !IsMapping(value) {
			return true
		}
	}
	return false
}
