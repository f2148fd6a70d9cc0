package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100

	// Expanding aliases may grow a document to maxGrowth times its size, plus freeGrowthBytes.
	maxGrowth, freeGrowthBytes = 10, 8 << 10
)

var (
	separator = regexp.MustCompile(`^---(\s|$)`)
	listKind  = regexp.MustCompile(`(?i)list$`)
	yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
)

// parse returns the objects in a file of YAML or JSON.
func parse(file, text string) (documents []*Document) {
	for offset, part := range split(text) {
		for decoder := yaml.NewDecoder(strings.NewReader(part)); ; {
			var node yaml.Node
			err := decoder.Decode(&node)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				documents = append(documents, malformed(file, offset, part, err))
				break
			}
			b := builder{offset: offset, bytesLeft: maxGrowth*len(part) + freeGrowthBytes}
			root := &Field{line: offset + node.Content[0].Line}
			if err := b.fill(root, node.Content[0], 0, false); err != nil {
				documents = append(documents, unreadable(file, root.line, "%v", err))
				break
			}
			documents = append(documents, objects(file, root, "", "")...)
		}
	}
	return documents
}

// split yields each YAML document with the number of lines before it. The documents are parsed separately, because a parser
// would stop at the first bad document.
func split(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var start, end, startLine, endLine int
		inDirectives := false
		for line := range strings.Lines(text) {
			isSeparator, isDirective := separator.MatchString(line), strings.HasPrefix(line, "%YAML") || strings.HasPrefix(line, "%TAG")
			if (isSeparator || isDirective) && !inDirectives {
				if !yield(startLine, text[start:end]) {
					return
				}
				start, startLine = end, endLine
			}
			inDirectives = isDirective || inDirectives && !isSeparator
			end, endLine = end+len(line), endLine+1
		}
		yield(startLine, text[start:])
	}
}

func malformed(file string, offset int, part string, err error) *Document {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	advice := "correct it"
	if strings.Contains(match[2], "UTF-8") || strings.Contains(part, "\x00") {
		advice = "save the file as UTF-8"
	} else if strings.Contains(part, "{{") {
		advice = "correct it, or if it is a template, import what it renders"
	}
	return unreadable(file, offset+max(line, 1), "malformed YAML: %s; %s", match[2], advice)
}

// objects returns the Document for root, or a Document for each item if root is a list.
func objects(file string, root *Field, group, kind string) (documents []*Document) {
	if root.isEmpty() {
		return nil
	}
	d, items := newDocument(file, root), root
	switch {
	case root.isScalar():
		return []*Document{unreadable(file, root.line, "expected an object, not a line of text; remove it, or make it a comment")}
	case root.is(yaml.MappingNode):
		d.identify(group, kind)
		if items = root.Get("items"); !isList(d.Kind, items) {
			return []*Document{d}
		}
		group, kind = d.Group, listKind.ReplaceAllString(cmp.Or(root.Get("kind").Text(), kind), "")
	}
	for _, item := range items.Items() {
		documents = append(documents, objects(file, item, group, kind)...)
	}
	return documents
}

// isList reports whether an object is a list. An empty List may have null items, and a kind such as AllowList is not a list
// merely because of its name.
func isList(kind string, items *Field) bool {
	return kind == "list" && items.isEmpty() || listKind.MatchString(kind) && items.is(yaml.SequenceNode)
}

// builder turns nodes into fields, and expands aliases and merges within limits.
type builder struct{ offset, bytesLeft int }

// fill builds a Field from a node. It releases each node that no alias can refer to, so that a long list is not held in
// memory both as nodes and as Fields.
func (b *builder) fill(f *Field, node *yaml.Node, depth int, isAnchored bool) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	isAnchored = isAnchored || node.Anchor != ""
	if b.bytesLeft -= len(f.key) + len(node.Value) + 1; b.bytesLeft < 0 {
		return fmt.Errorf("its aliases make it more than %d times as large; write them out", maxGrowth)
	}
	if depth > maxDepth {
		return fmt.Errorf("nested more than %d deep, or has an alias of itself; correct it", maxDepth)
	}
	if node.ShortTag() != "!!null" {
		f.kind, f.value, f.tag, f.styled = node.Kind, node.Value, node.Tag, node.Style != 0
	}
	for i := 0; i < len(node.Content); i++ {
		child := &Field{parent: f, key: strconv.Itoa(i), line: b.offset + node.Content[i].Line}
		if node.Kind == yaml.MappingNode {
			child.key = node.Content[i].Value
			i++
		}
		if err := b.fill(child, node.Content[i], depth+1, isAnchored); err != nil {
			return err
		}
		if !isAnchored {
			node.Content[i] = nil
		}
		f.children = append(f.children, child)
	}
	if node.Kind == yaml.MappingNode {
		f.merge()
	}
	return nil
}

// merge marks the keys that a later one repeats, and replaces << with the entries that the mapping lacks.
func (f *Field) merge() {
	var own, merged []*Field
	byKey := make(map[string]*Field, len(f.children))
	for _, child := range f.children {
		switch {
		case child.key == "<<" && child.is(yaml.MappingNode):
			merged = append(merged, child.children...)
		case child.key == "<<" && child.is(yaml.SequenceNode):
			for _, mapping := range child.children {
				merged = append(merged, mapping.children...)
			}
		default:
			if earlier, found := byKey[child.key]; found {
				earlier.repeated = true
			}
			byKey[child.key], own = child, append(own, child)
		}
	}
	for _, child := range merged {
		if _, found := byKey[child.key]; !found && !child.repeated {
			child.parent, byKey[child.key], own = f, child, append(own, child)
		}
	}
	f.children = own
}
