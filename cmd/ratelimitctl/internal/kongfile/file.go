// Package kongfile reads, edits and writes the files that configure Kong: decK state, DB-less
// configuration, and Kubernetes manifests with KongPlugin resources, in YAML or JSON.
//
// Callers see plain trees. Aliases and merge keys are expanded on reading, so an edit changes one
// place only, and [File.Bytes] folds them back wherever they still hold.
package kongfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 64 << 20

// A File is a parsed Kong file.
type File struct {
	Name string

	// Env, if set, fills in decK's ${{ env "NAME" }} templates in what [File.Value] returns.
	Env func(name string) (value string, ok bool)

	text      string // in UTF-8, with LF line ends and no BOM
	isJSON    bool
	documents []*yaml.Node
	pristine  []*yaml.Node // the documents as they were read
	templates templates
	sharing   sharing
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
	f := &File{Name: name}
	if err := f.read(in); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

func (f *File) read(in io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if err != nil {
		return err
	}
	if len(data) > MaxSize {
		return fmt.Errorf("is larger than %d MiB", MaxSize>>20)
	}
	f.text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))

	source := strings.TrimSuffix(f.templates.hide(f.text), "\n") + "\n" // or a last comment would join the entry above it
	if f.isJSON = jsonStart.MatchString(source); f.isJSON {
		source = jsonEscape.ReplaceAllStringFunc(source, escapeForYAML)
	}
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("is not valid YAML or JSON: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		expanded, err := f.sharing.expand(&document)
		if err != nil {
			return err
		}
		f.documents, f.pristine = append(f.documents, expanded), append(f.pristine, Copy(expanded))
	}
	if len(f.Configurations())+len(f.Resources()) == 0 {
		return errors.New("is not a decK, DB-less or Kubernetes file: it has no _format_version, Kong entities or kind")
	}
	return nil
}

var (
	jsonStart = regexp.MustCompile(`^\s*\{\s*"`)

	// jsonEscape finds the JSON that the YAML parser refuses or misreads: \/, surrogate pairs and the
	// characters that it takes for controls. Escaped backslashes match too, so as to step over them.
	jsonEscape = regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|[\x7f-\x9f\x{2028}\x{2029}]`)
)

func escapeForYAML(escape string) string {
	switch escape {
	case `\\`:
		return escape
	case `\/`:
		return "/"
	}
	if escape[0] != '\\' {
		return fmt.Sprintf(`\u%04X`, []rune(escape)[0])
	}
	high, _ := strconv.ParseUint(escape[2:6], 16, 16)
	low, _ := strconv.ParseUint(escape[8:], 16, 16)
	return fmt.Sprintf(`\U%08X`, 0x10000+(high-0xD800)<<10+(low-0xDC00))
}

// Configurations returns the root of each decK or DB-less document.
func (f *File) Configurations() []*yaml.Node {
	var roots []*yaml.Node
	for _, document := range f.documents {
		for _, key := range []string{"_format_version", "services", "routes", "consumers", "consumer_groups", "plugins"} {
			if root := document.Content[0]; Get(root, key) != nil {
				roots = append(roots, root)
				break
			}
		}
	}
	return roots
}

// Resources returns every Kubernetes resource, including the items of a List.
func (f *File) Resources() []*yaml.Node {
	var resources []*yaml.Node
	for _, document := range f.documents {
		if root := document.Content[0]; Get(root, "kind") != nil {
			resources = append(append(resources, root), Items(root, "items")...)
		}
	}
	return resources
}
