//! A terminal's colours, as the few that `log.css` makes readable in light and in dark.

use anstyle_parse::Params;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    ink: Option<Hue>,
    ground: Option<Hue>,
    is_bold: bool,
    is_faint: bool,
    is_italic: bool,
    is_underlined: bool,
    is_inverse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Hue(&'static str);

const GREY: Hue = Hue("grey");

impl Hue {
    /// One of the 256. Black and white are the page's own ink.
    fn numbered(number: u16) -> Option<Self> {
        const NAMES: [&str; 6] = ["red", "green", "yellow", "blue", "magenta", "cyan"];
        match number {
            1..=6 | 9..=14 => Some(Self(NAMES[usize::from(number % 8 - 1)])),
            8 | 232..=250 => Some(GREY),
            16..=231 => Self::nearest([36, 6, 1].map(|place| (number - 16) / place % 6 * 51)),
            _ => None,
        }
    }

    fn nearest([red, green, blue]: [u16; 3]) -> Option<Self> {
        let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
        if high - low < 40 {
            return (60..200).contains(&high).then_some(GREY);
        }
        let is_lit = |part: u16| u16::from(part > low.midpoint(high));
        Self::numbered(is_lit(red) + 2 * is_lit(green) + 4 * is_lit(blue))
    }

    /// Reads `5;N` or `2;R;G;B`.
    fn extended(mut numbers: impl Iterator<Item = u16>) -> Option<Self> {
        match numbers.next()? {
            5 => Self::numbered(numbers.next()?),
            _ => Self::nearest([numbers.next()?, numbers.next()?, numbers.next()?]),
        }
    }
}

impl Style {
    /// Obeys the escape that ends in `m`.
    pub fn change(&mut self, params: &Params) {
        let mut params = params.iter();
        while let Some([code, own @ ..]) = params.next() {
            let mut extended = || match own {
                [] => Hue::extended(params.by_ref().flatten().copied()),
                [2, _, red, green, blue] => Hue::nearest([*red, *green, *blue]),
                _ => Hue::extended(own.iter().copied()),
            };
            match code {
                0 => *self = Self::default(),
                1 => self.is_bold = true,
                2 => self.is_faint = true,
                22 => (self.is_bold, self.is_faint) = (false, false),
                3 | 23 => self.is_italic = *code == 3,
                4 | 24 => self.is_underlined = *code == 4,
                7 | 27 => self.is_inverse = *code == 7,
                30..=37 => self.ink = Hue::numbered(code - 30),
                90..=97 => self.ink = Hue::numbered(code - 82),
                38 => self.ink = extended(),
                39 => self.ink = None,
                40..=47 => self.ground = Hue::numbered(code - 40),
                100..=107 => self.ground = Hue::numbered(code - 92),
                48 => self.ground = extended(),
                49 => self.ground = None,
                _ => {}
            }
        }
    }

    /// Empty for plain text. On a filled ground the ink is the page's own.
    pub fn class(&self) -> String {
        let ground = if self.is_inverse { self.ink.or(Some(GREY)) } else { self.ground };
        let hue = ground.or(self.ink).or(self.is_faint.then_some(GREY));
        let names = [
            hue.map(|hue| hue.0),
            ground.map(|_| "filled"),
            self.is_bold.then_some("bold"),
            self.is_italic.then_some("italic"),
            self.is_underlined.then_some("underlined"),
        ];
        Vec::from_iter(names.into_iter().flatten()).join(" ")
    }
}
