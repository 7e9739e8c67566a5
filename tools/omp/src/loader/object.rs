// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One loaded ELF object: what it defines, what it needs, and what its imports are bound to.

use elf::{
    abi,
    dynamic::{Dyn, DynamicTable},
    endian::NativeEndian,
    file::Class::ELF64,
    hash::{gnu_hash, GnuHashTable, SysVHashTable},
    relocation::RelaIterator,
    string_table::StringTable,
    symbol::SymbolTable,
};
use libc::Elf64_Phdr;
use std::{ffi::CStr, ops::Range, slice};

/// The program or one of its libraries.
///
/// # Invariants
///
/// The segments that `headers` describe are mapped at `base` for the lifetime `'a`.
pub(crate) struct Object<'a> {
    /// Empty for the program.
    pub(crate) path: &'a [u8],
    pub(crate) addresses: Range<usize>,
    base: usize,
    headers: &'a [Elf64_Phdr],
    /// The entries of the dynamic section.
    dynamic: Vec<Dyn>,
    strings: StringTable<'a>,
    symbols: SymbolTable<'a, NativeEndian>,
    /// Empty if it has only the older kind of hash table.
    gnu_hash: &'a [u8],
    /// The last part of `path`, and the name that it gives itself.
    file_name: &'a [u8],
    soname: Option<&'a [u8]>,
}

/// The name of a symbol that is looked up in many objects, and hashed only once for that.
pub(crate) struct Name<'a> {
    bytes: &'a [u8],
    hash: u32,
}

impl<'a> Name<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let hash = gnu_hash(bytes);
        Self { bytes, hash }
    }
}

/// An object's reference to a symbol of another.
pub(crate) struct Import<'a> {
    pub(crate) name: &'a [u8],
    /// Where the loader puts the symbol's address: a global offset table entry, or a pointer.
    pub(crate) slot: usize,
    /// The address that is there.
    pub(crate) target: usize,
    /// False until the first call, if the object is bound lazily.
    pub(crate) is_bound: bool,
}

impl<'a> Object<'a> {
    /// # Safety
    ///
    /// `info` must come from the loader, and its object must stay loaded for the lifetime `'a`.
    pub(super) unsafe fn new(info: &libc::dl_phdr_info) -> Option<Self> {
        // SAFETY: The name and the headers last as long as the object.
        let (path, headers) = unsafe {
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (CStr::from_ptr(info.dlpi_name).to_bytes(), headers)
        };
        // INVARIANT: The caller keeps the object loaded for `'a`.
        let mut object = Self {
            path,
            addresses: 0..0,
            base: info.dlpi_addr as usize,
            headers,
            dynamic: Vec::new(),
            strings: StringTable::default(),
            symbols: SymbolTable::new(NativeEndian, ELF64, &[]),
            gnu_hash: &[],
            file_name: path.rsplit(|&byte| byte == b'/').next().unwrap_or(path),
            soname: None,
        };
        let loaded = || object.segments(abi::PT_LOAD, 0);
        let addresses = loaded().next()?.start..loaded().last()?.end;
        object.addresses = addresses;
        let section = object.segments(abi::PT_DYNAMIC, 0).next();
        if let Some(bytes) = section.and_then(|section| object.bytes_from(section.start)) {
            let entries = DynamicTable::new(NativeEndian, ELF64, bytes).iter();
            object.dynamic =
                Vec::from_iter(entries.take_while(|entry| entry.d_tag != abi::DT_NULL));
        }
        object.strings = StringTable::new(object.table(abi::DT_STRTAB));
        object.symbols = SymbolTable::new(NativeEndian, ELF64, object.table(abi::DT_SYMTAB));
        object.gnu_hash = object.table(abi::DT_GNU_HASH);
        let soname = object.names(abi::DT_SONAME).next();
        object.soname = soname;
        Some(object)
    }

    /// The addresses of the segments of a kind that have all of `flags`, in rising order.
    fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> + use<'_, 'a> {
        self.headers(kind, flags)
            .map(|(start, header)| start..start + header.p_memsz as usize)
    }

    /// The program headers of a kind that have all of `flags`, each with its segment's address.
    fn headers(&self, kind: u32, flags: u32) -> impl Iterator<Item = (usize, &Elf64_Phdr)> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind && header.p_flags & flags == flags)
            .map(|header| (self.base.wrapping_add(header.p_vaddr as usize), header))
    }

    /// From `address` to the end of its segment, since the size of most tables is not stated.
    fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let mut readable = self.segments(abi::PT_LOAD, abi::PF_R);
        let segment = readable.find(|segment| segment.contains(&address))?;
        // SAFETY: The segment is mapped by the invariant. Only the table at the start is read,
        // which nothing changes once the object is in the loader's list.
        Some(unsafe { slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    fn values(&self, tag: i64) -> impl Iterator<Item = usize> + use<'_, 'a> {
        let entries = self.dynamic.iter().filter(move |entry| entry.d_tag == tag);
        entries.map(|entry| entry.clone().d_val() as usize)
    }

    /// Empty if the object has no such table.
    fn table(&self, tag: i64) -> &'a [u8] {
        // The loader adds the base only where the dynamic section is writable.
        let find = |address: usize| {
            let relocated = || self.bytes_from(address.wrapping_add(self.base));
            self.bytes_from(address).or_else(relocated)
        };
        self.values(tag).next().and_then(find).unwrap_or_default()
    }

    fn names(&self, tag: i64) -> impl Iterator<Item = &'a [u8]> + use<'_, 'a> {
        let offsets = self.values(tag);
        offsets.filter_map(|offset| self.strings.get_raw(offset).ok())
    }

    pub(crate) fn file_name(&self) -> &'a [u8] {
        self.file_name
    }

    /// The names of the libraries that it is linked with.
    pub(crate) fn needed(&self) -> impl Iterator<Item = &'a [u8]> + use<'_, 'a> {
        self.names(abi::DT_NEEDED)
    }

    /// Whether it is the library that another needs by this name.
    pub(crate) fn is_named(&self, name: &[u8]) -> bool {
        self.soname == Some(name) || self.file_name == name || self.path == name
    }

    pub(crate) fn has_thread_data(&self) -> bool {
        self.segments(abi::PT_TLS, 0).next().is_some()
    }

    /// The address of a function that it exports.
    pub(crate) fn function(&self, name: &[u8]) -> Option<usize> {
        self.export(name, abi::STT_FUNC)
    }

    /// The same, and much faster if it has no such function.
    pub(crate) fn function_named(&self, name: &Name<'_>) -> Option<usize> {
        self.may_export(name.hash)
            .then(|| self.function(name.bytes))?
    }

    /// Asks the Bloom filter, which follows the four words at the start of a GNU hash table.
    fn may_export(&self, hash: u32) -> bool {
        let test = || {
            let (header, filter) = self.gnu_hash.split_first_chunk::<16>()?;
            let field = |start: usize| Some(u32::from_ne_bytes(*header[start..].first_chunk()?));
            let (words, shift) = (field(8)?, field(12)?);
            let index = (hash / 64).checked_rem(words)? as usize;
            let word = u64::from_ne_bytes(*filter.get(8 * index..)?.first_chunk()?);
            let bits = (1 << (hash % 64)) | (1 << (hash.checked_shr(shift)? % 64));
            Some(word & bits == bits)
        };
        test().unwrap_or(true)
    }

    /// The address of a variable that it exports.
    pub(super) fn variable(&self, name: &[u8]) -> Option<usize> {
        self.export(name, abi::STT_OBJECT)
    }

    fn export(&self, name: &[u8], kind: u8) -> Option<usize> {
        let (symbols, strings) = (&self.symbols, &self.strings);
        let found = match GnuHashTable::new(NativeEndian, ELF64, self.gnu_hash) {
            Ok(table) => table.find(name, symbols, strings),
            Err(_) => SysVHashTable::new(NativeEndian, ELF64, self.table(abi::DT_HASH))
                .and_then(|table| table.find(name, symbols, strings)),
        };
        let (_, symbol) = found.ok()??;
        (!symbol.is_undefined() && symbol.st_symtype() == kind)
            .then(|| self.base.wrapping_add(symbol.st_value as usize))
    }

    pub(crate) fn imports(&self) -> impl Iterator<Item = Import<'a>> + use<'_, 'a> {
        let relocations = |(table, size)| {
            let size = self.values(size).next().unwrap_or(0);
            let bytes = self.table(table).get(..size).unwrap_or_default();
            RelaIterator::new(NativeEndian, ELF64, bytes)
        };
        let tables = [
            (abi::DT_JMPREL, abi::DT_PLTRELSZ),
            (abi::DT_RELA, abi::DT_RELASZ),
        ];
        let kinds = [
            abi::R_X86_64_JUMP_SLOT,
            abi::R_X86_64_GLOB_DAT,
            abi::R_X86_64_64,
        ];
        tables
            .into_iter()
            .flat_map(relocations)
            .filter(move |entry| kinds.contains(&entry.r_type) && entry.r_offset % 8 == 0)
            .filter_map(|entry| {
                let symbol = self.symbols.get(entry.r_sym as usize).ok();
                let name = symbol.filter(|symbol| symbol.is_undefined())?.st_name;
                let slot = self.base.wrapping_add(entry.r_offset as usize);
                // SAFETY: A slot is an aligned word of the object, which the loader writes whole.
                let value = unsafe { (slot as *const usize).read_volatile() };
                // A slot that is not bound yet leads back into the object's own linkage table.
                let is_bound =
                    entry.r_type != abi::R_X86_64_JUMP_SLOT || !self.addresses.contains(&value);
                Some(Import {
                    name: self.strings.get_raw(name as usize).ok()?,
                    slot,
                    target: value,
                    is_bound,
                })
            })
    }

    /// The address of two adjacent writable words that hold `values`, if only one pair does.
    pub(crate) fn only_variables_with(&self, values: [u64; 2]) -> Option<usize> {
        let is_constant = |address| {
            let mut constants = self.segments(abi::PT_GNU_RELRO, 0);
            constants.any(|segment| segment.contains(&address))
        };
        let mut found = self
            .segments(abi::PT_LOAD, abi::PF_R | abi::PF_W)
            .flat_map(|data| {
                (data.start.next_multiple_of(8)..data.end.saturating_sub(15)).step_by(8)
            })
            // SAFETY: The words are aligned, and in a segment that is mapped by the invariant.
            .filter(|&address| unsafe { (address as *const [u64; 2]).read_volatile() } == values)
            .filter(|&address| !is_constant(address));
        let first = found.next()?;
        found.next().is_none().then_some(first)
    }

    /// Whether it has a constant structure with a pointer in it whose first 8 bytes are `head`.
    /// Other data may look the same.
    pub(crate) fn may_have_constant(&self, head: u64) -> bool {
        // In code that can be loaded at any address, the loader must write the pointer.
        let flags = abi::PF_R | if self.base == 0 { 0 } else { abi::PF_W };
        self.headers(abi::PT_LOAD, flags)
            .flat_map(|(start, header)| {
                let end = start + header.p_filesz as usize;
                (start.next_multiple_of(8)..end.saturating_sub(7)).step_by(8)
            })
            // SAFETY: The word is aligned, and in a segment that is mapped by the invariant.
            .any(|address| unsafe { (address as *const u64).read_volatile() } == head)
    }
}
