//! Reads XML within limits on its depth and size. Entities that a document declares for itself are
//! never expanded.

use std::io::{BufRead, Take};
use std::str::FromStr;

use quick_xml::escape::unescape;
use quick_xml::events::Event;

use crate::Error;
use crate::limits::MAX_XML_BYTES;

/// CIFTI, the deepest of the formats, nests seven elements.
const MAX_DEPTH: usize = 32;
const MAX_ELEMENTS: usize = 500_000;
const MAX_ATTRIBUTES: usize = 32;

#[derive(Default)]
pub(crate) struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

/// This reads a document one element at a time, so that a large one is never held whole.
pub(crate) struct XmlReader<R> {
    reader: quick_xml::Reader<Take<R>>,
    buffer: Vec<u8>,
    elements: usize,
}

pub(crate) fn malformed(cause: impl ToString) -> Error {
    Error::Xml(format!("{:.200}", cause.to_string()))
}

impl<R: BufRead> XmlReader<R> {
    pub fn new(stream: R) -> Self {
        let mut reader = quick_xml::Reader::from_reader(stream.take(MAX_XML_BYTES));
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), elements: 0 }
    }

    /// Returns the next start tag as an element without contents, or `None` if an end tag comes
    /// first.
    pub fn start(&mut self) -> Result<Option<Element>, Error> {
        self.reader.get_mut().set_limit(MAX_XML_BYTES);
        self.next_tag(&mut String::new())
    }

    /// Reads the contents of the element that [`Self::start`] returned, up to `limit` bytes.
    pub fn fill(&mut self, mut element: Element, limit: u64) -> Result<Element, Error> {
        self.reader.get_mut().set_limit(limit);
        self.fill_at(&mut element, 1).map(|()| element)
    }

    pub fn stream(&mut self) -> &mut R {
        self.reader.get_mut().get_mut()
    }

    fn fill_at(&mut self, element: &mut Element, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(malformed(format!("it nests more than {MAX_DEPTH} elements")));
        }
        while let Some(mut child) = self.next_tag(&mut element.text)? {
            self.fill_at(&mut child, depth + 1)?;
            element.children.push(child);
        }
        Ok(())
    }

    /// Appends the text before the next tag to `text`.
    fn next_tag(&mut self, text: &mut String) -> Result<Option<Element>, Error> {
        loop {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(malformed)? {
                Event::Start(tag) => {
                    self.elements += 1;
                    if self.elements > MAX_ELEMENTS {
                        return Err(malformed(format!("it has over {MAX_ELEMENTS} elements")));
                    }
                    let name = tag.local_name().as_ref().to_owned();
                    let mut element = Element { name, ..Element::default() };
                    for attribute in tag.attributes().take(MAX_ATTRIBUTES) {
                        let attribute = attribute.map_err(malformed)?;
                        let value = unescape(&attribute.value).map_err(malformed)?.into_owned();
                        element.attributes.push((attribute.key.0.to_owned(), value));
                    }
                    return Ok(Some(element));
                }
                Event::End(_) => return Ok(None),
                Event::Text(piece) => text.push_str(&piece),
                Event::CData(piece) => text.push_str(&piece),
                Event::GeneralRef(name) => {
                    text.push_str(&unescape(&format!("&{};", &*name)).map_err(malformed)?);
                }
                Event::Eof => {
                    return Err(malformed("it ends inside an element, or an element is too long"));
                }
                _ => {}
            }
        }
    }
}

impl Element {
    /// Reads a whole document, and returns its root.
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        let mut reader = XmlReader::new(text);
        let root = reader.start()?.ok_or_else(|| malformed("it has no element"))?;
        reader.fill(root, MAX_XML_BYTES)
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value.trim())
    }

    /// Parses an attribute that must be there.
    pub fn required<T: FromStr>(&self, name: &str) -> Result<T, Error> {
        let value = self.attribute(name).and_then(|value| value.parse().ok());
        value.ok_or_else(|| malformed(format!("a <{}> has no valid `{name}`", self.name)))
    }

    pub fn children_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// Returns the elements of this name at any depth, itself included, in the document's order.
    pub fn descendants_named(&self, name: &str) -> Vec<&Self> {
        let below = self.children.iter().flat_map(|child| child.descendants_named(name));
        (self.name == name).then_some(self).into_iter().chain(below).collect()
    }

    /// Parses the text as numbers between white space, and stops after `limit` of them.
    pub fn numbers<T: FromStr>(&self, limit: usize) -> Result<Vec<T>, Error> {
        let number = |word: &str| {
            word.parse().map_err(|_| malformed(format!("a <{}> holds `{word:.20}`", self.name)))
        };
        self.text.split_ascii_whitespace().take(limit).map(number).collect()
    }
}
