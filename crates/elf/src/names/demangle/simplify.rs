//! Rewrites a C++ symbol into one that `cpp_demangle` can read.
//!
//! It fails on GCC's way of writing `Trait<T>::value`, on clang's concepts and constraints, and on deep nesting. None of
//! these is needed to name a function. So the symbol is read by the Itanium ABI's grammar, and written again without its
//! signature and constraints, with `...` for expressions. Leaving parts out would shift the numbers of substitutions,
//! so those are written out in full.

/// The source name `...`.
const ELLIPSIS: &str = "3...";
const MAX_DEPTH: usize = 200;
/// Of the text that is copied for substitutions, which can double at every step.
const MAX_COPIED_BYTES: usize = 1 << 20;
const MAX_STEPS: usize = 20_000;
const UNARY_OPERATORS: [&str; 18] =
    ["ps", "ng", "ad", "de", "co", "nt", "pp", "mm", "sz", "az", "te", "nx", "sp", "sZ", "tw", "dl", "da", "aw"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TemplateArguments {
    Keep,
    Elide,
}

pub(super) fn simplify(symbol: &str, arguments: TemplateArguments) -> Option<String> {
    let rest = symbol.strip_prefix("_Z").filter(|rest| rest.is_ascii())?;
    let mut parser = Parser { rest, arguments, substitutions: Vec::new(), depth: 0, steps: 0, copied: 0 };
    parser.special_prefix()?;
    let prefix = &symbol[..symbol.len() - parser.rest.len()];
    let name = parser.name()?.text();
    let clone_suffix = parser.rest.find('.').map_or("", |at| &parser.rest[at..]);
    let signature = if parser.rest.len() > clone_suffix.len() { "vv" } else { "" };
    Some(format!("{prefix}{name}{signature}{clone_suffix}"))
}

/// `XT0_E`: a template's parameter as a value.
fn is_numbered_parameter(text: &str) -> bool {
    text.starts_with("XT") && text.ends_with("_E")
}

/// A mangled name that can be extended by further components, or any other type.
#[derive(Clone, Default)]
struct Path {
    /// `Z…E`, if it is declared in a function.
    function: String,
    /// Of a member function.
    qualifiers: String,
    components: String,
    is_nested: bool,
}

impl Path {
    fn of(components: impl Into<String>) -> Path {
        Path { components: components.into(), ..Path::default() }
    }

    fn push(&mut self, component: &str) {
        self.is_nested |= !matches!(self.components.as_str(), "" | "St");
        self.components += component;
    }

    fn text(&self) -> String {
        let Path { function, qualifiers, components, is_nested } = self;
        if *is_nested { format!("{function}N{qualifiers}{components}E") } else { format!("{function}{components}") }
    }
}

/// Its methods are named after the grammar's productions.
struct Parser<'a> {
    rest: &'a str,
    arguments: TemplateArguments,
    substitutions: Vec<Path>,
    depth: usize,
    steps: usize,
    copied: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    fn is_at(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.rest.starts_with(start))
    }

    fn is_at_digit(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    fn take(&mut self, len: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(len)?;
        self.rest = rest;
        Some(taken)
    }

    fn take_while(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !fits(c)).unwrap_or(self.rest.len())).unwrap_or_default()
    }

    /// Everything before the next `end`, which is skipped.
    fn take_until(&mut self, end: char) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// Items up to an `end`, which is skipped.
    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn nested<T>(&mut self, production: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let is_within_limits = self.depth < MAX_DEPTH && self.steps < MAX_STEPS && self.copied < MAX_COPIED_BYTES;
        let parsed = is_within_limits.then(|| production(self)).flatten();
        self.depth -= 1;
        parsed
    }

    fn remember(&mut self, path: &Path) {
        self.copied += path.function.len() + path.components.len();
        self.substitutions.push(Path { qualifiers: String::new(), ..path.clone() });
    }

    /// What marks thunks, transactional clones and the wrappers of thread-local variables.
    fn special_prefix(&mut self) -> Option<()> {
        let call_offsets = if self.eat("Tc") { 2 } else { usize::from(self.is_at(&["Th", "Tv"]) && self.eat("T")) };
        for _ in 0..call_offsets {
            if self.take(1)? == "v" {
                self.take_until('_')?;
            }
            self.take_until('_')?;
        }
        _ = self.eat("TH") || self.eat("TW") || self.eat("GTt");
        Some(())
    }

    /// With the `E` that follows it inside another name.
    fn inner_encoding(&mut self) -> Option<String> {
        let mut text = self.name()?.text();
        while !self.is_at(&["E", "Q"]) {
            text += &self.type_()?;
        }
        self.constraint()?;
        self.expect("E").map(|()| text + "E")
    }

    fn name(&mut self) -> Option<Path> {
        self.nested(|parser| {
            if parser.eat("N") {
                return parser.nested_name();
            } else if parser.eat("Z") {
                return parser.local_name();
            }
            let is_known = parser.is_at(&["S"]) && !parser.is_at(&["St"]);
            let mut path = if parser.is_at(&["S"]) { parser.substitution()? } else { Path::default() };
            if !is_known {
                path.push(&parser.unqualified_name()?);
            }
            if parser.is_at(&["I"]) {
                if !is_known {
                    parser.remember(&path);
                }
                path.components += &parser.template_args()?;
            }
            Some(path)
        })
    }

    fn nested_name(&mut self) -> Option<Path> {
        self.eat("H");
        let qualifiers = self.take_while(|c| "rVKRO".contains(c)).into();
        let mut path = if self.is_at(&["S"]) { self.substitution()? } else { Path::default() };
        while !self.eat("E") {
            if self.is_at(&["I"]) {
                path.components += &self.template_args()?;
            } else if self.is_at(&["T"]) {
                path.push(&self.template_param()?);
            } else if self.eat("Dt") || self.eat("DT") {
                path.push(self.expression_to_end()?);
            } else if self.eat("M") {
                continue;
            } else {
                path.push(&self.unqualified_name()?);
            }
            if !self.is_at(&["E"]) {
                self.remember(&path);
            }
        }
        Some(Path { qualifiers, ..path })
    }

    fn local_name(&mut self) -> Option<Path> {
        let function = self.inner_encoding()?;
        // In a default argument.
        if self.is_at(&["d_"]) || self.rest.strip_prefix('d').is_some_and(|rest| rest.starts_with(char::is_numeric)) {
            self.take_until('_')?;
        }
        let entity = self.name()?;
        // The discriminator.
        if self.eat("__") {
            self.take_until('_')?;
        } else if self.rest.strip_prefix('_').is_some_and(|rest| rest.starts_with(char::is_numeric)) {
            self.take(2)?;
        }
        Some(Path { function: format!("Z{function}{}", entity.function), ..entity })
    }

    fn unqualified_name(&mut self) -> Option<String> {
        // The module that it is attached to.
        while self.eat("WP") || self.eat("W") {
            self.source_name()?;
            self.remember(&Path::default());
        }
        _ = (self.eat("F"), self.eat("L"));
        let mut text = if self.is_at_digit() {
            self.source_name()?
        } else if self.eat("Ul") {
            self.closure_type_name()?
        } else if self.eat("Ut") {
            format!("Ut{}_", self.take_until('_')?)
        } else if self.eat("CI") {
            format!("CI{}{}", self.take(1)?, self.type_()?)
        } else {
            self.operator_name()?
        };
        while self.eat("B") {
            text += &format!("B{}", self.source_name()?);
        }
        Some(text)
    }

    fn closure_type_name(&mut self) -> Option<String> {
        while self.is_at_template_param_decl() {
            self.template_param_decl()?;
        }
        self.constraint()?;
        let mut parameters = String::new();
        while !self.is_at(&["E", "Q"]) {
            parameters += &self.type_()?;
        }
        self.constraint()?;
        self.expect("E")?;
        Some(format!("Ul{parameters}E{}_", self.take_until('_')?))
    }

    /// Or a constructor's or destructor's.
    fn operator_name(&mut self) -> Option<String> {
        Some(match self.take(2)? {
            // Arguments that follow are the operator's, and not the parameter's.
            "cv" if self.is_at(&["T"]) => {
                let parameter = self.template_param()?;
                self.remember(&Path::of(&parameter));
                format!("cv{parameter}")
            }
            "cv" => format!("cv{}", self.type_()?),
            "li" => format!("li{}", self.source_name()?),
            code => code.starts_with(|c: char| c.is_ascii_lowercase() || "CD".contains(c)).then(|| code.into())?,
        })
    }

    fn source_name(&mut self) -> Option<String> {
        let len = self.take_while(|c| c.is_ascii_digit()).parse().ok()?;
        Some(format!("{len}{}", self.take(len)?))
    }

    fn substitution(&mut self) -> Option<Path> {
        if self.is_at(&["St", "Sa", "Sb", "Ss", "Si", "So", "Sd"]) {
            return self.take(2).map(Path::of);
        }
        let number = match &self.take_until('_')?[1..] {
            "" => 0,
            digits => usize::from_str_radix(digits, 36).ok()?.checked_add(1)?,
        };
        let path = self.substitutions.get(number)?.clone();
        self.copied += path.function.len() + path.components.len();
        Some(path)
    }

    fn template_param(&mut self) -> Option<String> {
        // Its level, among nested templates.
        if self.eat("TL") {
            self.take_until('_')?;
        } else {
            self.expect("T")?;
        }
        let number = self.take_until('_')?;
        Some(if self.arguments == TemplateArguments::Keep { format!("T{number}_") } else { ELLIPSIS.into() })
    }

    fn template_args(&mut self) -> Option<String> {
        self.expect("I")?;
        let mut text = String::new();
        while !self.is_at(&["E", "Q"]) {
            text += &self.template_arg()?;
        }
        self.constraint()?;
        self.expect("E")?;
        Some(format!("I{}E", if self.arguments == TemplateArguments::Keep { &text } else { ELLIPSIS }))
    }

    fn optional_template_args(&mut self) -> Option<String> {
        if self.is_at(&["I"]) { self.template_args() } else { Some(String::new()) }
    }

    fn template_arg(&mut self) -> Option<String> {
        self.nested(|parser| {
            while parser.is_at_template_param_decl() {
                parser.template_param_decl()?;
            }
            if parser.eat("XadL") {
                let address = format!("Xad{}E", parser.expr_primary()?);
                parser.expect("E").map(|()| address)
            } else if parser.is_at(&["XT_E"]) || parser.rest.get(..5).is_some_and(is_numbered_parameter) {
                parser.expect("X")?;
                let parameter = parser.template_param()?;
                parser.expect("E").map(|()| parameter)
            } else if parser.eat("X") {
                parser.expression_to_end().map(String::from)
            } else if parser.eat("L") {
                parser.expr_primary()
            } else if parser.eat("J") || parser.eat("I") {
                Some(format!("J{}E", parser.list("E", Self::template_arg)?.concat()))
            } else {
                parser.type_()
            }
        })
    }

    fn is_at_template_param_decl(&self) -> bool {
        self.is_at(&["Ty", "Tk", "Tn", "Tt", "Tp"])
    }

    fn template_param_decl(&mut self) -> Option<()> {
        self.nested(|parser| match parser.take(2)? {
            "Ty" => Some(()),
            "Tk" => parser.name().map(drop),
            "Tn" => parser.type_().map(drop),
            "Tt" => {
                parser.list("E", |parser| parser.template_param_decl().and_then(|()| parser.constraint())).map(drop)
            }
            "Tp" => parser.template_param_decl(),
            _ => None,
        })
    }

    /// A `requires` clause, if there is one.
    fn constraint(&mut self) -> Option<()> {
        if self.eat("Q") { self.expression() } else { Some(()) }
    }

    fn type_(&mut self) -> Option<String> {
        self.nested(|parser| {
            if parser.rest.starts_with(|c: char| c.is_ascii_lowercase() && !"ru".contains(c)) {
                return parser.take(1).map(String::from);
            } else if parser.is_at(&["Da", "Dc", "Dd", "De", "Df", "Dh", "Di", "Dn", "Ds", "Du"]) {
                return parser.take(2).map(String::from);
            } else if parser.eat("DF16b") {
                return Some("DF16b".into());
            } else if parser.is_at(&["DF", "DB", "DU"]) {
                return Some(format!("{}_", parser.take_until('_')?));
            }
            let is_known = parser.is_at(&["S"]) && !parser.is_at(&["St"]);
            let takes_arguments = is_known || parser.is_at(&["T"]);
            let mut path = if is_known { parser.substitution()? } else { parser.substitutable_type()? };
            if !is_known {
                parser.remember(&path);
            }
            if takes_arguments && parser.is_at(&["I"]) {
                path.components += &parser.template_args()?;
                parser.remember(&path);
            }
            Some(path.text())
        })
    }

    fn substitutable_type(&mut self) -> Option<Path> {
        let qualifiers = self.take_while(|c| "rVK".contains(c));
        let text = if self.is_at(&["F", "Do", "DO", "Dw", "Dx"]) {
            format!("{qualifiers}{}", self.function_type()?)
        } else if !qualifiers.is_empty() {
            format!("{qualifiers}{}", self.type_()?)
        } else if self.is_at(&["P", "R", "O", "C", "G"]) {
            format!("{}{}", self.take(1)?, self.type_()?)
        } else if self.eat("Dp") {
            format!("Dp{}", self.type_()?)
        } else if self.eat("M") {
            format!("M{}{}", self.type_()?, self.type_()?)
        } else if self.eat("A") {
            format!("A{}_{}", self.dimension()?, self.type_()?)
        } else if self.eat("Dv") {
            format!("Dv{}_{}", self.dimension()?, self.type_()?)
        } else if self.eat("Dt") || self.eat("DT") {
            self.expression_to_end()?.into()
        } else if self.eat("Dk") || self.eat("DK") {
            self.name().map(|_| "Da".into())?
        } else if self.eat("u") {
            format!("{}{}", self.source_name()?, self.optional_template_args()?)
        } else if !self.is_at(&["Ul", "Ut"]) && self.eat("U") {
            format!("U{}{}{}", self.source_name()?, self.optional_template_args()?, self.type_()?)
        } else if self.eat("Ts") || self.eat("Tu") || self.eat("Te") || !self.is_at(&["T"]) {
            return self.name();
        } else {
            self.template_param()?
        };
        Some(Path::of(text))
    }

    fn function_type(&mut self) -> Option<String> {
        let noexcept = if self.eat("Do") { "Do" } else { "" };
        if self.eat("DO") {
            self.expression_to_end()?;
        } else if self.eat("Dw") {
            self.list("E", Self::type_)?;
        }
        self.eat("Dx");
        self.expect("F")?;
        self.eat("Y");
        let part = |parser: &mut Self| match parser.is_at(&["RE", "OE"]) {
            true => parser.take(1).map(String::from),
            false => parser.type_(),
        };
        Some(format!("{noexcept}F{}E", self.list("E", part)?.concat()))
    }

    /// Empty unless it is a number.
    fn dimension(&mut self) -> Option<&'a str> {
        if !self.is_at_digit() && !self.is_at(&["_"]) {
            self.expression()?;
        }
        self.take_until('_')
    }

    fn expr_primary(&mut self) -> Option<String> {
        if self.eat("_Z") || self.eat("Z") {
            return Some(format!("L_Z{}", self.inner_encoding()?));
        }
        Some(format!("L{}{}E", self.type_()?, self.take_until('E')?))
    }

    fn expression_to_end(&mut self) -> Option<&'static str> {
        self.expression()?;
        self.expect("E").map(|()| ELLIPSIS)
    }

    /// It is read only to find its end, and the substitutions in it.
    fn expression(&mut self) -> Option<()> {
        self.nested(|parser| {
            parser.eat("gs");
            if parser.eat("L") {
                parser.expr_primary().map(drop)
            } else if parser.is_at(&["T"]) {
                parser.template_param().and_then(|_| parser.optional_template_args()).map(drop)
            } else if parser.is_at_digit() || parser.is_at(&["on", "dn"]) {
                parser.base_unresolved_name()
            } else if parser.eat("u") {
                parser.source_name().and_then(|_| parser.list("E", Self::template_arg)).map(drop)
            } else {
                let operator = parser.take(2)?;
                let operands = parser.special_operands(operator)?;
                (0..operands).try_for_each(|_| parser.expression())
            }
        })
    }

    /// Reads what is particular to an operator, and says how many expressions follow.
    fn special_operands(&mut self, operator: &str) -> Option<usize> {
        match operator {
            "fp" if self.eat("T") => Some(0),
            "fp" => self.take_until('_').map(|_| 0),
            "fL" if self.is_at_digit() => self.take_until('_').map(|_| 0),
            "fl" | "fr" => self.take(2).map(|_| 1),
            "fL" | "fR" => self.take(2).map(|_| 2),
            "sr" => self.unresolved_scope().and_then(|()| self.base_unresolved_name()).map(|()| 0),
            "cl" | "cp" | "il" | "pi" => self.list("E", Self::expression).map(|_| 0),
            "tl" => self.type_().and_then(|_| self.list("E", Self::expression)).map(|_| 0),
            "cv" => {
                self.type_()?;
                if self.eat("_") { self.list("E", Self::expression).map(|_| 0) } else { Some(1) }
            }
            "nw" | "na" => {
                self.list("_", Self::expression)?;
                self.type_().map(|_| usize::from(!self.eat("E")))
            }
            "so" | "mc" => self.type_().and_then(|_| self.expression()).and_then(|()| self.take_until('E')).map(|_| 0),
            "dc" | "sc" | "cc" | "rc" => self.type_().map(|_| 1),
            "ti" | "st" | "at" => self.type_().map(|_| 0),
            "sP" => self.list("E", Self::template_arg).map(|_| 0),
            "rQ" => self.list("_", Self::type_).and_then(|_| self.list("E", Self::requirement)).map(|_| 0),
            "rq" => self.list("E", Self::requirement).map(|_| 0),
            "pp" | "mm" if self.eat("_") => Some(1),
            "tr" => Some(0),
            "qu" | "dX" => Some(3),
            _ if UNARY_OPERATORS.contains(&operator) => Some(1),
            _ => operator.starts_with(|c: char| c.is_ascii_lowercase()).then_some(2),
        }
    }

    fn requirement(&mut self) -> Option<()> {
        match self.take(1)? {
            "T" => self.type_().map(drop),
            "Q" => self.expression(),
            "X" => {
                self.expression()?;
                self.eat("N");
                if self.eat("R") { self.name().map(drop) } else { Some(()) }
            }
            _ => None,
        }
    }

    /// What stands before the `::` in `A<T>::value`. The ABI has a list of names there, and GCC writes any type.
    fn unresolved_scope(&mut self) -> Option<()> {
        let (start, known) = (self.rest, self.substitutions.len());
        let is_list = if self.eat("N") {
            let is_dependent = |first: String| first.starts_with('T') || first == ELLIPSIS;
            self.is_at(&["T", "D", "S"]) && self.type_().is_some_and(is_dependent)
        } else {
            self.is_at_digit()
        };
        let is_read = is_list && self.list("E", Self::simple_id).is_some();
        if is_read && (self.is_at_digit() || self.is_at(&["on", "dn"])) {
            return Some(());
        }
        self.rest = start;
        self.substitutions.truncate(known);
        self.type_().map(drop)
    }

    fn simple_id(&mut self) -> Option<()> {
        self.source_name().and_then(|_| self.optional_template_args()).map(drop)
    }

    fn base_unresolved_name(&mut self) -> Option<()> {
        let is_destructor = self.eat("dn");
        if self.is_at_digit() {
            self.simple_id()
        } else if is_destructor {
            self.type_().map(drop)
        } else {
            self.eat("on");
            self.operator_name().and_then(|_| self.optional_template_args()).map(drop)
        }
    }
}
