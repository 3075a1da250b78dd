//! Runs a policy that is compiled to WebAssembly: with no imports, with fresh state on each call,
//! and within limits on fuel and memory.

use thorq_policy::wire::v1;
use thorq_policy::{Decision, PolicyInfo, Snapshot, is_valid_policy_id};
use wasmi::{
    CompilationMode, Config, EnforcedLimits, Engine, Instance, Memory, Module, Store, StoreLimits,
    StoreLimitsBuilder, TrapCode, WasmParams, WasmResults,
};

/// A call may burn this much fuel, about an instruction each, and [`FUEL_PER_BYTE`] of its snapshot.
const FUEL: u64 = 500_000_000;
const FUEL_PER_BYTE: u64 = 500;
const MOST_MEMORY: usize = 256 << 20;
const MOST_ANSWER: usize = 16 << 20;

/// Why a plugin cannot be loaded, or gave no decision.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum PluginError {
    #[error("it is not a WebAssembly module that thorq can load: {0}")]
    Invalid(String),
    #[error("it imports {0}, and a plugin may import nothing; build it for wasm32-unknown-unknown")]
    Imports(String),
    #[error("it does not export {0}; call thorq_policy::export_policy! in its crate")]
    NotExported(&'static str),
    #[error("it speaks version {0} of the wire format, and this thorq speaks version 1")]
    Version(u32),
    #[error("its id {0:?} is not UPPER_SNAKE_CASE of 3 to 64 characters")]
    BadId(String),
    #[error("its id {0} is taken by another policy")]
    IdTaken(String),
    #[error("it ran out of fuel, so it loops or does too much")]
    OutOfFuel,
    #[error("it trapped, as on a panic or past {mib} MiB of memory: {0}", mib = MOST_MEMORY >> 20)]
    Trapped(String),
    #[error("its answer cannot be read")]
    Garbled,
}

/// A loaded plugin.
pub struct Plugin {
    module: Module,
    info: PolicyInfo,
}

impl Plugin {
    /// Compiles a module, and asks it who it is.
    pub fn load(wasm: &[u8]) -> Result<Self, PluginError> {
        let mut config = Config::default();
        // Lazy compilation would charge fuel to whichever call came first.
        config
            .consume_fuel(true)
            .compilation_mode(CompilationMode::Eager)
            .enforced_limits(EnforcedLimits::strict());
        let one_line = |error: wasmi::Error| {
            error.to_string().lines().next().unwrap_or_default().chars().take(200).collect()
        };
        if !wasm.starts_with(b"\0asm") {
            return Err(PluginError::Invalid("it does not begin as a .wasm file does".into()));
        }
        let module = Module::new(&Engine::new(&config), wasm)
            .map_err(|error| PluginError::Invalid(one_line(error)))?;
        if let Some(import) = module.imports().next() {
            return Err(PluginError::Imports(format!("{}::{}", import.module(), import.name())));
        }
        let mut guest = Guest::new(&module, FUEL)?;
        match guest.call("thorq_wire_version", ())? {
            1 => {}
            other => return Err(PluginError::Version(other)),
        }
        let info: PolicyInfo = v1::decode(guest.answer("thorq_info")?).ok_or(PluginError::Garbled)?;
        if !is_valid_policy_id(&info.id) {
            return Err(PluginError::BadId(info.id.chars().take(80).collect()));
        }
        Ok(Self { module, info })
    }

    /// Who it says it is.
    pub fn info(&self) -> &PolicyInfo {
        &self.info
    }

    /// Its decision, not yet checked.
    pub fn decide(&self, snapshot: &Snapshot) -> Result<Decision, PluginError> {
        let input = v1::encode(snapshot);
        let mut guest = Guest::new(&self.module, FUEL + FUEL_PER_BYTE * input.len() as u64)?;
        let address: u32 = guest.call("thorq_input", input.len() as u32)?;
        guest.memory.write(&mut guest.store, address as usize, &input).map_err(|_| PluginError::Garbled)?;
        v1::decode(guest.answer("thorq_decide")?).ok_or(PluginError::Garbled)
    }
}

/// One instance, for one call.
struct Guest {
    store: Store<StoreLimits>,
    instance: Instance,
    memory: Memory,
}

impl Guest {
    fn new(module: &Module, fuel: u64) -> Result<Self, PluginError> {
        let limits =
            StoreLimitsBuilder::new().memory_size(MOST_MEMORY).memories(1).table_elements(1 << 16).tables(4);
        let mut store = Store::new(module.engine(), limits.build());
        store.limiter(|limits| limits);
        store.set_fuel(fuel).map_err(failure)?;
        let instance = Instance::new(&mut store, module, &[]).map_err(failure)?;
        let memory = instance.get_memory(&store, "memory").ok_or(PluginError::NotExported("memory"))?;
        Ok(Self { store, instance, memory })
    }

    fn call<P: WasmParams, R: WasmResults>(
        &mut self,
        name: &'static str,
        params: P,
    ) -> Result<R, PluginError> {
        let function =
            self.instance.get_typed_func(&self.store, name).map_err(|_| PluginError::NotExported(name))?;
        function.call(&mut self.store, params).map_err(failure)
    }

    fn answer(&mut self, name: &'static str) -> Result<&[u8], PluginError> {
        let packed: u64 = self.call(name, ())?;
        let (address, length) = ((packed >> 32) as usize, packed as u32 as usize);
        let bytes = self.memory.data(&self.store).get(address..address + length);
        bytes.filter(|bytes| bytes.len() <= MOST_ANSWER).ok_or(PluginError::Garbled)
    }
}

fn failure(error: wasmi::Error) -> PluginError {
    match error.as_trap_code() {
        Some(TrapCode::OutOfFuel) => PluginError::OutOfFuel,
        _ => PluginError::Trapped(error.to_string()),
    }
}
