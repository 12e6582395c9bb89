package expression

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"

	"rate-limiting-go/plugin/facts"
	"rate-limiting-go/plugin/schema"
)

// inputName is what stands for an expression's i'th input in its syntax tree. No text can spell it.
func inputName(i int) string { return "@" + strconv.Itoa(i) }

// bindInputs finds the variables in a syntax tree, and replaces each with one of e's inputs.
func (e *Expression) bindInputs(tree *ast.AST, kind Kind) *Mistake {
	b := binder{Expression: e, tree: tree, kind: kind, nodes: ast.NewExprFactory(), lastID: ast.MaxID(tree)}
	b.visit(tree.Expr(), nil)
	e.secret = b.readsAllClaims || b.namesSecret && (e.reads(claimsName) || e.reads(sharedName))
	return b.mistake
}

type binder struct {
	*Expression
	tree    *ast.AST
	kind    Kind
	nodes   ast.ExprFactory
	lastID  int64
	mistake *Mistake // the first

	readsAllClaims bool // of which any may be a secret
	namesSecret    bool // it reads a member, at any depth, that is named like one
}

func (b *binder) refuse(node ast.Expr, message string) {
	b.mistake = cmp.Or(b.mistake, mistakeAt(b.tree.SourceInfo().GetStartLocation(node.ID()), message))
}

func (b *binder) newID() int64 {
	b.lastID++
	return b.lastID
}

// visit binds what is in node. locals are the variables of the loops around it.
func (b *binder) visit(node ast.Expr, locals []string) {
	if path := pathOf(node); path != nil {
		if slices.Contains(locals, path[0].name) {
			b.notePath(path, 1)
		} else {
			b.bind(path)
		}
		return
	}
	switch node.Kind() {
	case ast.LiteralKind:
		if node.AsLiteral() == types.NullValue { // so that null is of any type, as in `paid ? 100 : null`
			null := b.nodes.NewLiteral(b.newID(), types.NullValue)
			node.SetKindCase(b.nodes.NewCall(node.ID(), overloads.TypeConvertDyn, null))
		}
	case ast.SelectKind:
		if !node.AsSelect().IsTestOnly() {
			b.noteMember(node.AsSelect().FieldName())
		}
		b.visit(node.AsSelect().Operand(), locals)
	case ast.CallKind:
		b.visitCall(node, locals)
	case ast.ListKind:
		b.visitAll(node.AsList().Elements(), locals)
	case ast.MapKind:
		for _, entry := range node.AsMap().Entries() {
			b.visitAll([]ast.Expr{entry.AsMapEntry().Key(), entry.AsMapEntry().Value()}, locals)
		}
	case ast.ComprehensionKind:
		loop := node.AsComprehension()
		b.loops = true
		b.visitAll([]ast.Expr{loop.IterRange(), loop.AccuInit()}, locals)
		inner := slices.Concat(locals, []string{loop.IterVar(), loop.AccuVar()})
		b.visitAll([]ast.Expr{loop.LoopCondition(), loop.LoopStep(), loop.Result()}, inner)
	}
}

func (b *binder) visitAll(nodes []ast.Expr, locals []string) {
	for _, node := range nodes {
		b.visit(node, locals)
	}
}

func (b *binder) visitCall(node ast.Expr, locals []string) {
	call := node.AsCall()
	function := cmp.Or(kongsNames[call.FunctionName()], call.FunctionName())
	operands := slices.Clone(call.Args())
	if call.IsMemberFunction() {
		operands = slices.Insert(operands, 0, call.Target())
	}
	if function == operators.Index {
		name, _ := textIn(operands[1])
		b.noteMember(name)
	}
	b.visitAll(operands, locals)
	if function == overloads.Matches && len(operands) == 2 {
		b.checkPattern(operands[1])
		operands[0] = b.nodes.NewCall(b.newID(), searchable, operands[0])
	}
	if call.IsMemberFunction() {
		node.SetKindCase(b.nodes.NewMemberCall(node.ID(), function, operands[0], operands[1:]...))
	} else {
		node.SetKindCase(b.nodes.NewCall(node.ID(), function, operands...))
	}
}

// checkPattern refuses a regular expression that is malformed, or that a client could choose.
func (b *binder) checkPattern(node ast.Expr) {
	pattern, ok := textIn(node)
	if !ok {
		b.refuse(node, "a regular expression must be written out in quotes")
		return
	}
	_, err := regexp.Compile(pattern)
	if malformed, ok := errors.AsType[*syntax.Error](err); ok {
		b.refuse(node, "malformed regular expression: "+malformed.Code.String())
	}
}

func textIn(node ast.Expr) (string, bool) {
	literal, ok := node.AsLiteral().(types.String)
	return string(literal), ok
}

// A step is one name in a path such as http.headers["x-org"], with the node that reads the path so far.
type step struct {
	name   string
	node   ast.Expr
	isTest bool // the node asks only whether there is such a member, as has() does
}

// pathOf returns the steps of a node that is made of names alone, or nil.
func pathOf(node ast.Expr) []step {
	last := step{node: node}
	var operand ast.Expr
	named := true
	switch call := node.AsCall(); {
	case node.Kind() == ast.IdentKind:
		return []step{{name: node.AsIdent(), node: node}}
	case node.Kind() == ast.SelectKind:
		operand = node.AsSelect().Operand()
		last.name = node.AsSelect().FieldName()
		last.isTest = node.AsSelect().IsTestOnly()
	case call.FunctionName() == operators.Index:
		operand = call.Args()[0]
		last.name, named = textIn(call.Args()[1])
	case call.FunctionName() == operators.In && isFamily(pathOf(call.Args()[1])):
		operand = call.Args()[1]
		last.name, named = textIn(call.Args()[0])
		last.isTest = true
	default:
		return nil
	}
	path := pathOf(operand)
	if !named || path == nil || path[len(path)-1].isTest {
		return nil
	}
	return append(path, last)
}

func dotted(path []step) string {
	var names []string
	for _, s := range path {
		names = append(names, s.name)
	}
	return strings.Join(names, ".")
}

func isFamily(path []step) bool { return families[dotted(path)] != nil }

// bind replaces the start of a path that names a variable.
func (b *binder) bind(path []step) {
	in, length := b.lookUp(path)
	if length == 0 {
		return
	}
	ofReply := in.name == "cost" || strings.HasPrefix(in.name, "reply.")
	switch {
	case ofReply && b.kind != ReplyCost:
		b.refuse(path[0].node, in.name+" is only for reply_cost")
	case strings.HasPrefix(in.name, bodyName) && b.kind == ReplyCost:
		b.refuse(path[0].node, "the body is gone when the reply comes: read it in expressions.cost, and use cost here")
	case strings.HasPrefix(in.name, "http.headers.") && b.kind == ReplyCost: // there is no second trip for this
		in.others = append(slices.Clip(in.others), facts.HeaderLines(path[length-1].name))
	}
	switch {
	case in.name == claimsName && length == len(path):
		b.readsAllClaims = b.readsAllClaims || !path[length-1].isTest
	case in.name == claimsName:
		b.notePath(path, length)
	case strings.HasPrefix(in.name, sharedName):
		b.notePath(path, length-1) // the entry's name is a member's too
	}

	last := path[length-1]
	if last.isTest {
		in = presenceOf(in)
	}
	i := slices.IndexFunc(b.inputs, func(other input) bool {
		return other.name == in.name && other.celType == in.celType
	})
	if i < 0 {
		i = len(b.inputs)
		b.inputs = append(b.inputs, in)
	}
	last.node.SetKindCase(b.nodes.NewIdent(last.node.ID(), inputName(i)))
}

// typeNames are the names that CEL itself declares, for `type(x) == string`.
var typeNames = []string{"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}

// lookUp returns the variable that a path starts with, and how many steps name it. That is 0 if there is none.
func (b *binder) lookUp(path []step) (in input, length int) {
	for length = 1; length <= len(path); length++ {
		name := dotted(path[:length])
		switch family := families[name]; {
		case variables[name].read != nil:
			in = variables[name]
		case name == bodyName:
			in = bodyField(dotted(path[length:]))
			length = len(path)
		case family != nil && length < len(path) && memberName.MatchString(path[length].name):
			in = family(path[length].name)
			length++
		case family != nil:
			b.refuse(path[0].node, name+" must be followed by a name, as in "+name+".x_org")
			return in, 0
		default:
			continue
		}
		in.name = dotted(path[:length])
		return in, length
	}
	if name := dotted(path); !slices.Contains(typeNames, name) {
		known := slices.AppendSeq(slices.Collect(maps.Keys(variables)), maps.Keys(families))
		slices.Sort(known)
		hint := cmp.Or(schema.DidYouMean(name, known), schema.DidYouMean(dotted(path[:len(path)-1]), known))
		b.refuse(path[0].node, strings.TrimSuffix("there is no variable "+name+": "+hint, ": "))
	}
	return in, 0
}

var (
	memberName = regexp.MustCompile(`^[!-~]{1,256}$`)
	secretWord = regexp.MustCompile(`(?i)auth|cookie|credential|jwt|key|pass|secret|session|token`)
)

// notePath notes the members that a path reads, from one of its steps on.
func (b *binder) notePath(path []step, from int) {
	if !path[len(path)-1].isTest {
		b.noteMember(dotted(path[from:]))
	}
}

func (b *binder) noteMember(name string) {
	b.namesSecret = b.namesSecret || secretWord.MatchString(name)
}
