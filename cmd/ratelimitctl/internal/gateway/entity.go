package gateway

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// A Kind is a kind of Kong entity, named as its list is in a file and in the Admin API.
type Kind string

// The kinds.
const (
	Consumers Kind = "consumers"
	Routes    Kind = "routes"
	Services  Kind = "services"
	Plugins   Kind = "plugins"

	Credentials Kind = "credentials" // those of key-auth and JWT, which the plugin names by their key
)

// entityNamespace is the root of the version 5 UUIDs that DB-less Kong derives.
var entityNamespace = uuid.MustParse("fd02801f-0957-4a15-a55a-c8d9606f30b5")

// DerivedID returns the id that DB-less Kong gives an entity that has a name and no id.
func DerivedID(kind Kind, name string) string {
	return uuid.NewSHA1(uuid.NewSHA1(entityNamespace, []byte(kind)), []byte(name)).String()
}

// IsID reports whether text is spelled as Kong spells an id.
func IsID(text string) bool { return len(text) == 36 && uuid.Validate(text) == nil }

// An Entity is a consumer, credential, route or service, with the Admin API's field names. The zero
// value is none.
type Entity struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Username string   `json:"username"`
	CustomID string   `json:"custom_id"`
	Tags     []string `json:"tags"`

	// JSON is the whole entity, as Kong holds it. The plugin reads it to name one that has no name. A
	// credential's holds its key, so never print it.
	JSON string `json:"-"`

	// Assumed says that nobody stated ID. It is the one that DB-less Kong would derive, while Kong with a
	// database would make up another.
	Assumed bool `json:"-"`
}

// Guess returns the entity that a name or an id stands for in DB-less Kong.
func Guess(kind Kind, reference string) Entity {
	switch {
	case IsID(reference):
		return Entity{ID: strings.ToLower(reference)}
	case kind == Consumers:
		return Entity{ID: DerivedID(kind, reference), Username: reference, Assumed: true}
	}
	return Entity{ID: DerivedID(kind, reference), Name: reference, Assumed: true}
}

// Label returns what people know the entity by. For a route or a service without a name, that is what
// it matches or points to.
func (e Entity) Label() string {
	if name := cmp.Or(e.Name, e.Username, e.CustomID); name != "" {
		return name
	}
	var parts struct {
		Methods, Hosts, Paths  []string
		Expression, Host, Path string
	}
	_ = json.Unmarshal([]byte(e.JSON), &parts) // a label can do without a field that does not decode
	words := slices.Concat(parts.Methods, parts.Hosts, parts.Paths)
	words = append(words, parts.Expression+parts.Host+parts.Path)
	return cmp.Or(strings.TrimSpace(strings.Join(words, " ")), e.ID)
}
